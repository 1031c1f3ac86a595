"""Findings that rest on SQL plans and their metrics."""
