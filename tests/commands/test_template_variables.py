import pytest

from specdec_cli.commands._settings import _template_variables


@pytest.mark.parametrize(
    ("text", "value"),
    [("FALSE", False), ("False", False), ("tRuE", True), ('"FALSE"', "FALSE"), ("High", "High")],
)
def test_true_and_false_are_booleans_in_any_case(text, value):
    assert _template_variables([f"switch={text}"]) == {"switch": value}
