"""Measures how much lost time placement and moves recover, in the lab with real Spark."""
