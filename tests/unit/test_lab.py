import pytest

from lab.cluster import is_established
from lab.scenario import large_size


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


@pytest.mark.parametrize(("quickest", "orders"), [(350, 2_000_000), (1000, 900_000)])
def test_the_large_run_lasts_long_enough_for_a_move_on_a_fast_machine(quickest, orders):
    line = "INFO TaskSetManager: Finished task 1.0 in stage {}.0 (TID 1) in {} ms on 10.0.0.2 (executor 1) (2/10)\n"
    assert large_size(line.format(0, 3000) + line.format(0, quickest) + line.format(2, 40)) == orders
