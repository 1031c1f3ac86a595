import pytest

from lab.cluster import is_established


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (None, False),
        ([{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "False"}], False),
        ([{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}], True),
    ],
)
def test_a_crd_is_served_only_once_it_says_so(conditions, expected):
    assert is_established({"status": {"conditions": conditions}}) is expected
