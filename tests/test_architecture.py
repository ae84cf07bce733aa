import ast
import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "recsys").rglob("*.py"))

# The rows of the table in docs/architecture.md. A module may import from its own name, and from earlier rows.
LAYERS = (ROOT / "docs/architecture.md").read_text("utf-8").split("|---|---|\n")[1].split("\n\n")[0]
TABLE = [row.split("|")[1] for row in LAYERS.splitlines()]
DEPTH = {name: depth for depth, row in enumerate(TABLE) for name in re.findall(r"`(\w+)/?`", row)}
DEPTH |= {"__init__": DEPTH["cli"] - 0.5, "__main__": len(TABLE)}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]).split(".") for alias in node.names)


def test_the_documented_layers_are_the_real_ones():
    assert {path.relative_to(ROOT / "recsys").with_suffix("").parts[0] for path in SOURCES} == set(DEPTH)


def test_imports_flow_one_way():
    backwards = []
    for path in SOURCES:
        own = path.relative_to(ROOT / "recsys").with_suffix("").parts[0]
        for package, *inside in imports(path):
            assert package not in ("service", "recsys_service", "scripts"), path
            other = "".join(inside[:1])
            if package == "recsys" and other != own and DEPTH.get(other, DEPTH["__init__"]) >= DEPTH[own]:
                backwards.append(f"{path.relative_to(ROOT)} imports {'.'.join(inside)}")
    assert not backwards, backwards


def test_no_modules_import_each_other():
    names = {path: ".".join(path.relative_to(ROOT).with_suffix("").parts) for path in SOURCES}
    graph = {
        names[path]: {".".join(name[:length]) for name in imports(path) for length in (-1, None)}
        for path in SOURCES
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)  # it raises on a circle


@pytest.mark.parametrize(
    ("package", "foreign"),
    [("data", "torch"), ("rating", "pyarrow"), ("rating", "pathlib"), ("lists", "pathlib")],
)
def test_data_holds_no_tensors_and_the_model_no_ids_or_files(package, foreign):
    imported = {name[0] for path in (ROOT / "recsys" / package).rglob("*.py") for name in imports(path)}
    assert "numpy" in imported or "torch" in imported
    assert foreign not in imported


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert set(listed) == found | {"recsys_service", "recsys_service.routes"}
