"""Static checks of every gettext template in the source."""

import ast
from pathlib import Path
from string import Formatter

import pytest

import klgui

PACKAGE_DIRECTORY = Path(klgui.__file__).parent
TEMPLATE_COUNTS = {"tr": 1, "InputError": 1, "AmbiguousInputError": 1, "tr_plural": 2}


@pytest.fixture(scope="module")
def calls():
    """The location, the node and the template arguments of each call that takes a template."""
    return [
        (f"{path.relative_to(PACKAGE_DIRECTORY)}:{node.lineno}", node, node.args[: TEMPLATE_COUNTS[node.func.id]])
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in TEMPLATE_COUNTS
    ]


def list_placeholders(template):
    return {name.partition(".")[0].partition("[")[0] for _, name, _, _ in Formatter().parse(template) if name}


def test_templates_are_not_preformatted(calls):
    assert len(calls) > 500
    formatted = ast.JoinedStr | ast.BinOp
    assert [location for location, _, templates in calls if any(isinstance(t, formatted) for t in templates)] == []


def test_placeholders_have_parameters(calls):
    mismatches = []
    for location, node, templates in calls:
        names = {keyword.arg for keyword in node.keywords} - {"code"}
        if node.func.id == "tr_plural":
            names.add("count")
        # Without parameters, `tr` returns the template for its caller to format.
        if None in names or not (names or node.func.id.endswith("Error")):
            continue
        literals = [template.value for template in templates if isinstance(template, ast.Constant)]
        mismatches += [location for literal in literals if not list_placeholders(literal) <= names]
    assert mismatches == []


def test_errors_have_codes(calls):
    assert [
        location
        for location, node, templates in calls
        if node.func.id.endswith("Error")
        and isinstance(templates[0], ast.Constant)
        and "code" not in {keyword.arg for keyword in node.keywords}
    ] == []
