import pytest

from engine.datasets.load import load_dataset
from tests.factories import save_photo


@pytest.fixture
def load_table(tmp_path):
    """Return a function that writes a table beside two photos and loads it."""
    for name in "ab":
        save_photo(tmp_path / f"images/{name}.jpg")

    def write_and_load(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name, **options)

    return write_and_load
