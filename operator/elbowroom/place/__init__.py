"""Decisions about nodes: pressure, risk, steering and moves."""
