"""Sums up many diagnoses, for `elbowroom top` and `elbowroom history`."""
