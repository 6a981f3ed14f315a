"""`regionlens shortcut`: add the window to the application menu, with its icon."""

import argparse
import os
import plistlib
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import platformdirs
from PIL import Image

from engine import __version__
from engine.utils import resource_paths, windows
from engine.utils.atomic_io import write_atomically
from engine.utils.errors import RegionlensError

PROGRAM_NAME = "regionlens-window"
_SUMMARY = "Learn from keywords which region of a photo each word belongs to"
_ICON_PATH = resource_paths.RESOURCE_DIRECTORY / "icon.png"  # icon.svg at 512 pixels.


def run_command(args: argparse.Namespace) -> None:
    entry_path = _get_entry_path()
    if entry_path.is_dir() and not _is_regionlens_bundle(entry_path):
        raise RegionlensError(f"{entry_path} was not made by this command, and is left alone.")
    if args.remove:
        existed = entry_path.exists()
        shutil.rmtree(entry_path) if entry_path.is_dir() else entry_path.unlink(missing_ok=True)
        print(f"Removed {entry_path}." if existed else f"There is no {entry_path}.")
        return
    {".lnk": _write_start_menu_link, ".app": _write_app_bundle, ".desktop": _write_desktop_entry}[
        entry_path.suffix
    ](entry_path, _find_launcher())
    print(f"regionlens is in your menu of applications: {entry_path}")


def _get_entry_path() -> Path:
    if sys.platform == "win32":
        roaming = platformdirs.user_data_path(roaming=True)
        return roaming / "Microsoft/Windows/Start Menu/Programs/regionlens.lnk"
    if sys.platform == "darwin":
        return Path.home() / "Applications/regionlens.app"
    return platformdirs.user_data_path() / "applications/regionlens.desktop"


def _find_launcher() -> Path:
    """Find this installation's launcher, which need not be on the PATH."""
    user_scripts_directory = sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))
    directories = (Path(sys.argv[0]).resolve().parent, sysconfig.get_path("scripts"), user_scripts_directory)
    for launcher_path in (
        Path(directory, PROGRAM_NAME + (".exe" if os.name == "nt" else "")) for directory in directories
    ):
        if launcher_path.is_file():
            return launcher_path
    raise RegionlensError(f"{PROGRAM_NAME} is not installed. Run `pip install .` in the checkout first.")


def _write_start_menu_link(entry_path: Path, launcher_path: Path) -> None:
    icon = platformdirs.user_data_path("regionlens") / "regionlens.ico"
    _write_icon(icon, "ICO")
    entry_path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        windows.write_shortcut(entry_path, launcher_path, icon, _SUMMARY)


def _write_app_bundle(entry_path: Path, launcher_path: Path) -> None:
    bundle_info = {
        "CFBundleName": "regionlens",
        "CFBundleIdentifier": windows.APP_ID,
        "CFBundleExecutable": "regionlens",
        "CFBundleIconFile": "regionlens.icns",
        "CFBundlePackageType": "APPL",
        "CFBundleShortVersionString": __version__,
        "LSRequiresNativeExecution": True,  # Else a script is started under Rosetta.
        "NSHighResolutionCapable": True,
    }
    _write_file(entry_path / "Contents/Info.plist", plistlib.dumps(bundle_info))
    _write_icon(entry_path / "Contents/Resources/regionlens.icns", "ICNS")
    script = entry_path / "Contents/MacOS/regionlens"
    _write_file(script, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(launcher_path))} "$@"\n'))
    script.chmod(0o755)


def _is_regionlens_bundle(entry_path: Path) -> bool:
    plist_path = entry_path / "Contents/Info.plist"
    return plist_path.is_file() and windows.APP_ID.encode() in plist_path.read_bytes()


def _write_desktop_entry(entry_path: Path, launcher_path: Path) -> None:
    quoted = re.sub(r'["`$\\]', r"\\\g<0>", str(launcher_path)).replace("%", "%%")
    fields = {
        "Type": "Application",
        "Name": "regionlens",
        "Comment": _SUMMARY,
        "Exec": f'"{quoted}" %f',
        "Icon": str(_ICON_PATH),
        "Terminal": "false",
        "Categories": "Graphics;Photography;",
        "StartupWMClass": "regionlens",
    }
    lines = (name + "=" + value.replace("\\", "\\\\").replace("\n", "\\n") for name, value in fields.items())
    _write_file(entry_path, os.fsencode("\n".join(("[Desktop Entry]", *lines, ""))))


def _write_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as stream:
        stream.write(content)


def _write_icon(path: Path, image_format: str) -> None:
    with Image.open(_ICON_PATH) as image, write_atomically(path) as stream:
        image.save(stream, image_format)
