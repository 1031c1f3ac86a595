"""Scores runtime prediction on real runs, beside PERIDOT and Ernest."""
