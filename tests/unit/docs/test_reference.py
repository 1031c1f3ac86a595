"""Checks that the generated reference is current and complete."""

import inspect
import re

import pytest

from elbowroom.api import names
from tools import reference

SOURCE = "".join(path.read_text() for path in (reference.ROOT / "operator").rglob("*.py"))


def test_the_committed_pages_are_what_make_generate_writes():
    for name, text in reference.pages().items():
        assert (reference.REFERENCE / name).read_text() == text, f"{name} is out of date; run `make generate`"


def test_every_enum_of_reasons_or_conditions_has_a_section():
    defined = re.findall(r"^class (\w*(?:Reason|Condition))\(StrEnum\)", SOURCE, re.MULTILINE)
    assert sorted(defined) == sorted(enum.__name__ for enum in reference.REASON_SECTIONS)


def test_every_metric_is_listed():
    defined = set(re.findall(r'"(elbowroom_\w+?)(?:_total)?"', SOURCE))
    listed = re.findall(r"`(elbowroom_\w+?)(?:_total)?`", (reference.REFERENCE / "metrics.md").read_text())
    assert sorted(listed) == sorted(defined)


def test_every_annotation_and_label_is_listed():
    defined = re.findall(r'^\w+ = f"\{GROUP\}/([a-z-]+)"', inspect.getsource(names), re.MULTILINE)
    listed = re.findall(r"`([a-z-]+)`", (reference.REFERENCE / "annotations.md").read_text())
    assert defined
    assert set(defined) <= set(listed)


def test_a_reason_without_a_description_is_an_error():
    source = 'class MoveReason(StrEnum):\n    PAYS = "Pays"\n    """It pays."""\n    NEW = "New"\n'
    descriptions = reference.member_descriptions(source)
    assert next(descriptions) == ("Pays", "It pays.")
    with pytest.raises(reference.MissingDescriptionError, match="MoveReason: New"):
        next(descriptions)


def test_a_chart_value_without_a_comment_is_an_error():
    rows = reference.value_rows("webhook:\n  # The pods.\n  replicas: 2\n  port: 8443\n")
    assert next(rows) == ("`webhook.replicas`", "`2`", "The pods.")
    with pytest.raises(reference.MissingDescriptionError, match=r"webhook\.port"):
        next(rows)
