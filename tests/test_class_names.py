import ast
from collections import Counter
from pathlib import Path

import klgui


def test_class_names_are_unique():
    trees = (ast.parse(path.read_bytes()) for path in Path(klgui.__file__).parent.rglob("*.py"))
    names = [node.name.lstrip("_") for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in Counter(names).items() if count > 1] == []
