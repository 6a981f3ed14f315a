import pickle
from operator import call
from pathlib import Path

import pytest

from engine import Cache, RegionlensError, Study, load_dataset, load_space
from engine.types.runtime import RuntimeOptions
from engine.utils.resource_paths import DEMO_DIRECTORY


def test_from_arguments_overrides_only_given_fields(tmp_path):
    runtime = RuntimeOptions(Cache(tmp_path), jobs=3)
    expected = RuntimeOptions(Cache(tmp_path), 3, Path("models"))
    assert RuntimeOptions.from_arguments(runtime, weights="models") == expected
    assert RuntimeOptions.from_arguments(jobs=2) == RuntimeOptions(Cache.open(), 2)


@pytest.mark.parametrize(("name", "value"), [("jobs", 0), ("cache", "directory"), ("runtime", 2)])
def test_from_arguments_names_invalid_argument(name, value):
    with pytest.raises(RegionlensError, match=f"`{name}` must be"):
        RuntimeOptions.from_arguments(**{name: value})


def test_pickling_resets_network_runner(tmp_path):
    runtime = RuntimeOptions(Cache(tmp_path), 3, Path("models"), run_network=lambda task: None)
    received = pickle.loads(pickle.dumps(runtime))
    assert received == runtime
    assert received.run_network is call


def test_derived_studies_keep_network_runner():
    runtime = RuntimeOptions(run_network=lambda task: task())
    dataset = load_dataset("demo")
    study = Study(dataset, load_space(DEMO_DIRECTORY / "dinov2-learned.space"), runtime=runtime)
    extractor = study.with_dataset(dataset).with_weights(None).extractor.to_segmentation_extractor()
    assert extractor.runtime.run_network is runtime.run_network
