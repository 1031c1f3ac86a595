"""Builds profiles from event logs that were written before Elbowroom came."""
