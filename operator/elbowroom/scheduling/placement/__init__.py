"""Decisions about nodes: which are under pressure, which fit an executor, and how executors are steered."""
