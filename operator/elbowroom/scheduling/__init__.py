"""Decisions about nodes and applications: pressure, risk, admission, steering and moves."""
