"""Entry point: start the GUI, or run a command-line subcommand."""

import sys

from gui.main import main

if __name__ == "__main__":
    sys.exit(main())
