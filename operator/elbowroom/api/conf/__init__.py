"""Interprets Spark properties, whether they come from a manifest, an event log or a live driver."""
