"""Imports run one way, as docs/architecture.md lays them out."""

import ast
from pathlib import Path

import jaxnet

LAYERS = [
    {"core", "problems"},
    {"trainers"},
    {"engine"},
    {"structure", "dynamic", "study"},
    {"models"},
    {"files"},
    {"sweeps"},
    {"report", "sklearn", "__init__"},
    {"cli", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    """The first name after `jaxnet` in each import; a public name counts as the package itself."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, part, *_ in (f"{prefix}{alias.name}.".split(".") for alias in node.names):
                if top == "jaxnet":
                    yield part if part in HEIGHT else "__init__"


def test_no_module_imports_from_a_higher_layer():
    root = Path(jaxnet.__file__).parent
    upward = [
        f"{path.relative_to(root)} imports {part}"
        for path in root.rglob("*.py")
        for part in imported_parts(path)
        if HEIGHT[part] > HEIGHT[path.relative_to(root).with_suffix("").parts[0]]
    ]
    assert not upward
