import pytest

from benchmarks.interference.dataset import held_out_batches, load_held_out, load_recordings, training_batches


@pytest.mark.parametrize(("batches", "load"), [(training_batches, load_recordings), (held_out_batches, load_held_out)])
def test_a_resumed_recording_continues_the_same_plan(batches, load):
    planned = {batch.name: batch.trials for batch in batches()}
    assert {recording.name for recording in load()} == planned.keys()
    for recording in load():
        assert {episode.trial for episode in recording.episodes} <= set(planned[recording.name])


def test_no_held_out_workload_is_trained_on():
    training, held_out = (
        {trial.workload for batch in batches() for trial in batch.trials}
        for batches in (training_batches, held_out_batches)
    )
    assert training.isdisjoint(held_out)
