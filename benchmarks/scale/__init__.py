"""Elbowroom on a real API server that holds a large cluster's objects."""
