import re
import shlex
import shutil
from pathlib import Path

import pytest

from app import main
from engine import load_dataset
from engine.cli.parser import parse_arguments

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def extract_commands(page):
    lines = "".join(extract_code_blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("regionlens ")]


@pytest.fixture(name="working_directory")
def create_working_directory(tmp_path, monkeypatch):
    """A working directory with two demo photos, whose regions are in the bundled cache."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for photo in load_dataset("demo").test[:2]:
        shutil.copy(photo.path, tmp_path / "photos")
    return tmp_path


@pytest.mark.parametrize("page", ["docs/python.md", "tests/python-0.1.md", "tests/python-0.2.md"])
def test_python_examples_run(working_directory, page):
    """Run the current examples, and unchanged copies of those of earlier releases."""
    exec("".join(extract_code_blocks(ROOT / page, "python")), {})
    assert {"regions.pdf", "curves.svg", "words.csv", "masks"} < {
        path.name for path in working_directory.iterdir()
    }


def test_command_line_examples_run(working_directory):
    assert [main(arguments) for arguments in extract_commands(ROOT / "docs/command-line.md")] == [0, 0, 0]
    assert len(list((working_directory / "masks").glob("*.png"))) == 2


def test_documented_commands_parse():
    commands = [arguments for page in PAGES for arguments in extract_commands(page)]
    assert len(commands) > 10
    assert all(parse_arguments(arguments).command == arguments[0] for arguments in commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_architecture_page_lists_every_package_and_only_existing_modules():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    packages = [path.parent for top in ("engine", "gui") for path in (ROOT / top).glob("*/__init__.py")]
    assert [package.name for package in packages if f"`{package.name}`" not in text] == []
    module_paths = [path.as_posix() for top in ("engine", "gui") for path in (ROOT / top).rglob("*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", text):
        assert any(path.endswith(f"/{name}") for path in module_paths), name
