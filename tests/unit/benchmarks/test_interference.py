from benchmarks.interference.dataset import load_recordings, training_batches


def test_a_resumed_recording_continues_the_same_plan():
    planned = {batch.name: batch.trials for batch in training_batches()}
    for recording in load_recordings():
        assert {episode.trial for episode in recording.episodes} <= set(planned[recording.name])
