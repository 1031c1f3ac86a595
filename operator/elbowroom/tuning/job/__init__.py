"""Recommends one recurring job's settings, from its runs."""
