"""Measures whether a High interference risk at admission predicts a real slowdown."""
