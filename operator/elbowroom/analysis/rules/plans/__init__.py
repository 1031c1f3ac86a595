"""Rules on SQL plans and their metrics."""
