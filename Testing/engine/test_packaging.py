import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_cmake_names_every_file_of_every_module():
    added = re.findall(r"add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text())
    modules = [path.parent for path in ROOT.glob("*/*.py") if path.stem == path.parent.name]
    assert sorted(added) == sorted(["thoraxai", "ThoraxAILib", *(one.name for one in modules)])
    for module in modules:
        listed = set((module / "CMakeLists.txt").read_text().split())
        files = {path.relative_to(module).as_posix() for path in module.rglob("*.*")}
        assert {name for name in files if not name.endswith((".pyc", "CMakeLists.txt"))} <= listed
