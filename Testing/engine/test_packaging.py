import re
from pathlib import Path

from thoraxai.learning.library import BUNDLED_FOLDER, KINDS, NO_MODEL
from thoraxai.learning.model_file import read_model

ROOT = Path(__file__).parents[2]


def test_cmake_names_every_file_of_every_module():
    added = re.findall(r"add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text())
    modules = [path.parent for path in ROOT.glob("*/*.py") if path.stem == path.parent.name]
    assert sorted(added) == sorted(["thoraxai", "ThoraxAILib", *(one.name for one in modules)])
    for module in modules:
        listed = set((module / "CMakeLists.txt").read_text().split())
        files = {path.relative_to(module).as_posix() for path in module.rglob("*.*")}
        assert {name for name in files if not name.endswith((".pyc", "CMakeLists.txt"))} <= listed


def test_every_bundled_model_says_what_it_learnt_from_and_how_well():
    paths = list(BUNDLED_FOLDER.glob("*.safetensors"))
    assert {kind.default for kind in KINDS.values()} - {NO_MODEL} <= {path.stem for path in paths}
    assert sum(path.stat().st_size for path in paths) < 40e6
    for card in (read_model(path).card for path in paths):
        assert card.training_data, card.name
        assert card.metrics, card.name
