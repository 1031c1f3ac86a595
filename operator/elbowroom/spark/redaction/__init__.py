"""Removes secrets and row values from text that a job or the cluster wrote."""
