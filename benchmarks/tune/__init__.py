"""Measures tuning and advised defaults by real Spark runs."""
