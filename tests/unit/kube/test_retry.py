import pytest

from elbowroom.kube.client import ApiError
from elbowroom.kube.retry import Backoff, suppress_errors
from tests.unit.kube.fakes import suppressed_errors


def test_delays_grow_to_the_maximum_however_many_failures_there_are_and_reset():
    backoff = Backoff(initial=1.0, maximum=5, factor=2.0)
    assert [backoff.next_delay() for _ in range(2000)] == [1, 2, 4] + [5] * 1997
    backoff.reset()
    backoff.postpone(100)
    assert (backoff.is_due(100.9), backoff.is_due(101)) == (False, True)


@pytest.mark.parametrize(("error", "has_trace"), [(ApiError(503, "down"), False), (ZeroDivisionError(), True)])
def test_a_suppressed_error_is_counted_and_only_a_likely_bug_logs_its_stack(caplog, error, has_trace):
    before = suppressed_errors("test")
    with suppress_errors("test", "divide"):
        raise error
    assert suppressed_errors("test") - before == 1
    assert ("Failed to divide" in caplog.text, "Traceback" in caplog.text) == (True, has_trace)
