"""Decisions about a slowed executor: whether to move it by eviction, and whether the move helped."""
