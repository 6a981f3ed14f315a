import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, load_model, numpy_helper

from engine.datasets.load import load_dataset
from engine.networks.dinov2 import get_input_size
from engine.networks.network import OVERFLOW_PROBE
from engine.networks.weights import Weights, WeightsFile
from engine.regions.extractor import Extractor
from engine.utils.cache import Cache
from engine.utils.errors import NetworkUnavailableError, WeightsError, ignore_progress

CONTENT = bytes(range(256)) * 100_000
TOY_WEIGHTS = Weights(
    "Toy",
    "makers/toy",
    "a" * 40,
    (WeightsFile("model.safetensors", len(CONTENT), hashlib.sha256(CONTENT).hexdigest()),),
    "or use --descriptor classic",
)
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")


def test_get_input_size_keeps_patch_count_for_any_aspect_ratio():
    assert get_input_size(6000, 4000) == (294, 196)
    assert get_input_size(128, 192) == (196, 294)
    assert get_input_size(40000, 100) == (74 * 14, 4 * 14)


def test_extractor_rejects_directory_without_published_weights(tmp_path):
    with pytest.raises(WeightsError, match=r"no model\.safetensors .*--descriptor classic"):
        Extractor(weights=tmp_path).regions(load_dataset("demo").photos[0])
    (tmp_path / "model.safetensors").write_bytes(b"another model")
    with pytest.raises(WeightsError, match="damaged or belongs to another model"):
        Extractor(weights=tmp_path).regions(load_dataset("demo").photos[0])


@pytest.mark.parametrize("subdirectory", ["", "toy", "makers/toy"])
def test_fetch_files_finds_and_verifies_local_weights(tmp_path, subdirectory):
    path = tmp_path / subdirectory / "model.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CONTENT)
    assert (
        TOY_WEIGHTS.fetch_files(tmp_path, ignore_progress)
        == TOY_WEIGHTS.fetch_files(path, ignore_progress)
        == {path.name: path}
    )
    path.write_bytes(CONTENT[::-1])
    os.utime(path, (1, 1))
    with pytest.raises(WeightsError, match="damaged"):
        TOY_WEIGHTS.fetch_files(tmp_path, ignore_progress)


def test_overflow_probe_is_one_product_with_maximum_weights():
    expected = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "right"], ["sums"])],
        "regionlens",
        [helper.make_tensor_value_info("left", TensorProto.UINT8, [8, 64])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, None)],
        [numpy_helper.from_array(np.full((64, 16), 127, np.int8), "right")],
    )
    assert load_model(OVERFLOW_PROBE).graph == expected


def test_create_session_writes_no_device_id(tmp_path):
    script = (
        "from engine.networks import network, dinov2, siglip; import sys; "
        "network.create_session(network.OVERFLOW_PROBE.read_bytes()); assert 'onnx' not in sys.modules"
    )
    environment = {
        name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")
    }
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "LOCALAPPDATA"), str(tmp_path))
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, check=True)
    assert not list(tmp_path.rglob("*"))


def test_real_dinov2_reproduces_bundled_regions(tmp_path):
    extractor = Extractor(cache=Cache(tmp_path, bundled_directory=None))
    photo = load_dataset("demo").photos[0]
    assert Extractor().is_ready(photo)
    assert not extractor.is_ready(photo)
    try:
        extractor.prepare_networks()
    except NetworkUnavailableError:
        pytest.skip("there is no network to download the DINOv2 weights")
    assert extractor.is_ready()
    computed, bundled = extractor.regions(photo), Extractor().regions(photo)
    assert computed.scene.astype(np.float32) @ bundled.scene > 2 * 0.98
    assert np.median((computed.descriptors.astype(np.float32) @ bundled.descriptors.T).max(axis=1)) > 0.97
