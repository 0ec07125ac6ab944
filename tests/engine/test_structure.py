import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "fitkit", *ROOT.glob("plugins/fitkit_*")]


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(ROOT)))
    assert "Curve" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_imports_make_no_cycle_not_even_late_ones_or_those_for_typing():
    graph = grimp.build_graph(*(package.name for package in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "fitkit.plots" in imports["fitkit.engine.fitted"]
    TopologicalSorter(imports).prepare()  # raises a CycleError that names the modules
