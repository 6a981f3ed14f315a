import os

import pytest
from hypothesis import settings

from engine.networks.published import SamEncoder
from engine.networks.weights import Weights
from engine.utils.errors import NetworkUnavailableError

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def use_temporary_user_directories(tmp_path_factory, monkeypatch):
    """Redirect the cache, data and settings directories to a temporary directory."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("REGIONLENS_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    for name in ("APPDATA", "LOCAL_APPDATA"):
        monkeypatch.setenv(f"WIN_PD_OVERRIDE_{name}", str(home / "data"))


@pytest.fixture(autouse=True)
def hide_sam_weights(request, monkeypatch):
    """Behave as a machine without SAM and without a network, unless the test is marked `sam_weights`."""
    if request.node.get_closest_marker("sam_weights"):
        return
    find_in_hub_cache, download_files = Weights._find_in_hub_cache, Weights._download_files

    def find_unless_sam(weights, file):
        return None if weights is SamEncoder.weights else find_in_hub_cache(weights, file)

    def download_unless_sam(weights, progress):
        if weights is SamEncoder.weights:
            raise NetworkUnavailableError("The SAM 2.1 weights need a test marked `sam_weights`.")
        return download_files(weights, progress)

    monkeypatch.setattr(Weights, "_find_in_hub_cache", find_unless_sam)
    monkeypatch.setattr(Weights, "_download_files", download_unless_sam)
