"""Scores the simulator against real runs under other policies, and times it on a large synthetic cluster."""
