"""The interference data set: how it is recorded, and how the detector is trained and scored on it."""
