"""Records the interference data set, and scores the detector on it."""
