"""Decisions about a slowed executor: whether to resize or move it, whether that helped, and when to restore it."""
