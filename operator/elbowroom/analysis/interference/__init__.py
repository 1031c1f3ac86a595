"""Findings: what slowed a run, and what it cost."""
