import pytest

from benchmarks.prediction.dataset import load_recordings
from benchmarks.prediction.score import splits
from elbowroom.api.profile import RunRecord


@pytest.mark.parametrize("protocol", ["cold", "warm"])
def test_no_run_is_scored_by_a_model_that_was_fitted_to_it(protocol):
    folds = list(splits(list(range(7)), protocol))
    assert folds
    assert all(unseen and sorted(seen + unseen) == list(range(7)) for seen, unseen in folds)


def test_the_controller_learned_each_recorded_run_without_its_log_and_nearly_as_long():
    recordings = load_recordings()
    learned = [RunRecord.model_validate(recording.without_log) for recording in recordings]
    assert [run.source for run in learned] == ["RestApi" if each.has_ui else "Pods" for each in recordings]
    assert [run.seconds for run in learned] == pytest.approx([each.run.seconds for each in recordings], abs=10)
