"""Which dataset the window opens when none is named."""

import shutil
import subprocess
import sys
from pathlib import Path

LAUNCH_SCRIPT = """
import sys
from engine.cli.parser import parse_arguments
from engine.models.method import Method
from engine.types.runtime import RuntimeOptions
from engine.utils.cache import Cache
from gui.application import open_window
from PySide6.QtWidgets import QApplication
from pathlib import Path

options = RuntimeOptions(Cache(Path(sys.argv[2])))
for arguments in ([], ["open", sys.argv[1]], [], None):
    if arguments is None:
        Path(sys.argv[1]).rename(sys.argv[1] + " moved")
    source = parse_arguments(arguments or []).dataset
    window = open_window(source, None, Method("classic", "paper"), None, options)
    while window.session.is_busy:
        QApplication.processEvents()
    print(Path(window.state.source).name or window.state.notices[0].text)
    window.close()
"""


def test_launch_opens_the_demo_then_the_last_dataset_or_says_that_it_is_gone(trained_dataset, tmp_path):
    directory = shutil.copytree(trained_dataset[0], tmp_path / "photos")
    command = [sys.executable, "-c", LAUNCH_SCRIPT, directory, trained_dataset[1].directory]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    expected = ["demo", "photos", "photos", f"{directory}, which was open last, cannot be found."]
    assert result.stdout.splitlines() == expected, result.stderr
