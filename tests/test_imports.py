"""The import graph of the modules, with function-level and type-checking imports."""

import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

PHOTO_IO_MODULES = {"engine.io.images", "engine.datasets.load", "engine.regions.extractor"}


@pytest.fixture(scope="module")
def import_graph():
    return grimp.build_graph("engine", "gui", cache_dir=None)


def test_modules_have_no_import_cycle(import_graph):
    imports = {
        module: import_graph.find_modules_directly_imported_by(module) for module in import_graph.modules
    }
    assert "engine.utils.errors" in imports["engine.utils.validation"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail("Import cycle: " + " -> ".join(reversed(error.args[1])))


@pytest.mark.parametrize("module", ["engine.types.dataset", "engine.models.method", "engine.types.runtime"])
def test_data_types_do_not_depend_on_photo_io(import_graph, module):
    assert not PHOTO_IO_MODULES & import_graph.find_upstream_modules(module)


def test_importing_space_and_rules_loads_no_photo_io():
    script = "import sys, engine.inference.space, engine.models.rule_types; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True)
    assert not PHOTO_IO_MODULES & set(output.split())
