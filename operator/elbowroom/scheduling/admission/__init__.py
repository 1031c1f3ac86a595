"""Decisions about a submitted application: its predicted runtime and risk, its settings, and when it may start."""
