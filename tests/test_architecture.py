import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "recsys").rglob("*.py"))

# A module may import from its own line and from those above it. docs/architecture.md has the same picture.
LAYERS = [
    "errors config metrics",
    "data model",
    "live runs store",
    "recommender",
    "evaluation",
    "training",
    "diagnostics",
    "reports",
    "releases",
    "selection estimator",
    "cli __init__ __main__",
]
DEPTH = {name: depth for depth, line in enumerate(LAYERS) for name in line.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]).split(".") for alias in node.names)


def test_imports_flow_one_way():
    backwards = []
    for path in SOURCES:
        own = path.relative_to(ROOT / "recsys").with_suffix("").parts[0]
        for package, *inside in imports(path):
            assert package not in ("service", "recsys_service", "scripts"), path
            if package == "recsys" and DEPTH.get("".join(inside[:1]), DEPTH["__init__"]) > DEPTH[own]:
                backwards.append(f"{path.relative_to(ROOT)} imports {'.'.join(inside)}")
    assert backwards == []


@pytest.mark.parametrize(
    ("package", "foreign"), [("data", "torch"), ("model", "pyarrow"), ("model", "pathlib")]
)
def test_data_holds_no_tensors_and_the_model_no_ids_or_files(package, foreign):
    assert foreign not in {
        name[0] for path in (ROOT / "recsys" / package).glob("*.py") for name in imports(path)
    }


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert set(listed) == found | {"recsys_service"}
