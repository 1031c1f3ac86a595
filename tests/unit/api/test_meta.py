from elbowroom.api.meta import with_condition


def test_a_condition_moves_its_time_only_when_it_flips():
    first = with_condition([], "Ready", True, "A", "a", now=100)
    reworded = with_condition(first, "Ready", True, "B", "b", now=200)
    flipped = with_condition(reworded, "Ready", False, "C", "c", now=300)
    assert [conditions[0].last_transition_time.timestamp() for conditions in (first, reworded, flipped)] == [
        100,
        100,
        300,
    ]
