"""Storage of a dataset's settings and spaces, including files that are damaged or came from someone else."""

import json
import shutil
from dataclasses import replace

import pytest

from app import main
from engine import Method, RegionlensError, Workspace, load_dataset, train
from engine.cli.parser import parse_arguments
from engine.cli.shared import open_space
from engine.types.read_options import ReadOptions
from engine.utils import resource_paths
from engine.utils.cache import Cache
from engine.visualization.colors import get_word_colors
from engine.workspace.settings import DatasetSettings
from tests.synthetic_data import write_dataset

METHOD = Method("classic", "paper")
HEADER = {"format": "regionlens settings", "version": 1}


@pytest.fixture(name="trained_directory", scope="module")
def create_trained_directory(tmp_path_factory):
    directory = write_dataset(tmp_path_factory.mktemp("workspace") / "photos", 12)
    return directory, train(directory, METHOD, cache=Cache(tmp_path_factory.mktemp("cache")), jobs=1)


@pytest.fixture(name="directory")
def create_directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory[0], tmp_path / "photos")


@pytest.fixture(name="space")
def make_trained_space(trained_directory):
    return trained_directory[1]


def write_settings(directory, content):
    (path := directory / ".regionlens/settings.json").parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(HEADER | content))
    return path


def store_workspace(source, space, **settings):
    workspace = Workspace(source)
    workspace.store_space(space)
    workspace.store_settings(DatasetSettings(space.method, **settings).with_threshold(space.method, 0.25))


def test_moved_directory_gives_its_space_to_python_and_commands(directory, space, tmp_path):
    dataset = load_dataset(directory)
    store_workspace(directory, space, assigned_colors={"red": "#010203"})
    moved_directory = directory.rename(tmp_path / "moved")
    workspace = Workspace(moved_directory)
    restored = workspace.load_space()
    assert (restored.training_key, restored.threshold) == (space.training_key, 0.25)
    assert get_word_colors(restored.word_usage)["red"] == "#010203"
    assert (len(workspace.load_dataset().photos), workspace.load_dataset().skipped) == (
        len(dataset.photos),
        (),
    )
    photo_path = moved_directory / dataset.photos[0].name
    arguments = ["annotate", str(moved_directory), str(photo_path)]
    assert (main(arguments), open_space(parse_arguments(arguments)).threshold) == (0, 0.25)


def test_each_manifest_has_its_own_workspace(directory, space):
    store_workspace(directory / "keywords.csv", space)
    assert Workspace(directory / "keywords.csv").load_space().threshold == 0.25
    with pytest.raises(RegionlensError, match="no space yet"):
        Workspace(directory).load_space()


def test_demo_is_stored_in_the_user_directory(space):
    store_workspace("demo", space)
    assert Workspace("demo").load_space().threshold == 0.25
    assert not (resource_paths.DEMO_DIRECTORY / ".regionlens").exists()


def test_read_only_directory_is_read_but_not_written(directory, space, monkeypatch):
    store_workspace(directory, space)
    content = (directory / ".regionlens/settings.json").read_bytes()
    monkeypatch.setattr("engine.workspace.storage.is_writable", lambda _: False)
    workspace = Workspace(directory)
    workspace.store_settings(workspace.settings.with_threshold(METHOD, 0.75))
    assert Workspace(directory).load_space().threshold == 0.75
    assert (directory / ".regionlens/settings.json").read_bytes() == content


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        pytest.param("[" * 100_000, id="deeply nested"),
        {"version": "1"},
        {"method": {"descriptor": "../../x"}},
        {"method": {"descriptor": []}},
        {"method": {"levels": [10**9]}},
        {"method": {"path": "x"}},
        {"thresholds": {"classic-paper-4-6-8": float("nan")}},
        {"read_options": {"cache": "x"}},
        {"read_options": {"encoding": "\0"}},
        {"current_photo": 3},
        {"assigned_colors": {"red": "url(x)"}},
    ],
)
def test_invalid_settings_give_a_warning_and_keep_the_space(directory, space, content):
    store_workspace(directory, space)
    write_settings(directory, content)
    workspace = Workspace(directory)
    assert (workspace.settings, len(workspace.warnings)) == (DatasetSettings(), 1)
    assert workspace.load_space().training_key == space.training_key


def test_newer_settings_are_not_replaced(directory, space):
    content = (path := write_settings(directory, {"version": 2})).read_bytes()
    assert "newer regionlens" in Workspace(directory).warnings[0]
    store_workspace(directory, space)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], content)
    assert Workspace(directory).load_space().threshold == 0.25


@pytest.mark.parametrize("name", ["", "settings.json", "classic-paper-4-6-8.space"])
def test_symbolic_links_are_neither_read_nor_written(directory, space, tmp_path, name):
    (other_directory := tmp_path / "other").mkdir()
    target = other_directory / (name or "settings.json")
    target.write_text(content := json.dumps(HEADER | {"current_photo": "other"}))
    (link := directory / ".regionlens" / name).parent.mkdir(exist_ok=True)
    link.symlink_to(other_directory / name)
    assert Workspace(directory).settings.current_photo == ""
    store_workspace(directory, space)
    assert (list(other_directory.iterdir()), target.read_text()) == ([target], content)
    assert Workspace(directory).load_space().threshold == 0.25


@pytest.mark.parametrize("name", ["photos_in", "keywords_from"])
def test_paths_outside_the_dataset_need_this_users_choice(directory, tmp_path, name):
    (other_path := tmp_path / "other").mkdir()
    (directory / "link").symlink_to(other_path)
    for value in (str(other_path), "../other", "link"):
        write_settings(directory, {"read_options": {name: value, "separator": ";"}})
        workspace = Workspace(directory)
        assert (workspace.settings.read_options, len(workspace.warnings)) == (ReadOptions(separator=";"), 1)
    workspace.store_settings(DatasetSettings(read_options=ReadOptions(**{name: str(other_path)})))
    restored_path = getattr(Workspace(directory).settings.read_options, name)
    assert (directory / restored_path).resolve() == other_path.resolve()


def test_photo_directory_inside_the_dataset_follows_a_copy(directory, tmp_path):
    (directory / "images").mkdir()
    settings = replace(DatasetSettings(), read_options=ReadOptions(photos_in=str(directory / "images")))
    Workspace(directory).store_settings(settings)
    assert str(tmp_path) not in (directory / ".regionlens/settings.json").read_text()
    copy_directory = shutil.copytree(directory, tmp_path / "copy")
    assert Workspace(copy_directory).settings.read_options.photos_in == str(copy_directory / "images")
