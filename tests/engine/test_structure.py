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


def test_imports_make_no_cycle_except_from_a_fit_to_its_plots_and_report():
    names = [package.name for package in PACKAGES]
    graph = grimp.build_graph(*names, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    for module in ("fitkit.engine.result", "fitkit.engine.fits"):
        imports[module] -= {
            name for name in imports[module] if name.startswith(("fitkit.plots", "fitkit.report"))
        }
    TopologicalSorter(imports).prepare()  # raises a CycleError that names the modules
