import json
from typing import NamedTuple

import pytest

from app import main
from tests.synthetic_data import write_dataset


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(name="regionlens")
def make_command_runner(capfd, tmp_path, monkeypatch):
    """A function that runs a command with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as system_exit:
            status = system_exit.code
        return CommandResult(status, *capfd.readouterr())

    return run_command


@pytest.fixture(name="photos")
def make_photos(tmp_path):
    return write_dataset(tmp_path / "photos", 30, test=5, masks=True)


@pytest.fixture(name="space")
def make_trained_space(regionlens, photos, tmp_path):
    assert regionlens("train", photos, "--descriptor", "classic", "--out", "a.space").status == 0
    return tmp_path / "a.space"
