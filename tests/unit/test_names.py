"""A class name says which class is meant, wherever in the product it appears."""

import ast
from collections import defaultdict
from pathlib import Path

import elbowroom


def test_no_two_public_classes_share_a_name():
    modules = defaultdict(list)
    for path in Path(elbowroom.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                modules[node.name].append(str(path))
    assert "Run" in modules
    assert {name: paths for name, paths in modules.items() if len(paths) > 1} == {}
