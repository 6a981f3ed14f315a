"""Directories of the bundled resources.

They are located by path, not by import, because a user's module may also be named `resources`.
"""

from pathlib import Path

RESOURCE_DIRECTORY = Path(__file__).parents[2] / "resources"
DEMO_DIRECTORY = RESOURCE_DIRECTORY / "demo"
