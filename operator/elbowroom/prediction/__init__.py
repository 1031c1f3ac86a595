"""Predicts a job's runtime from its earlier runs.

`history` keeps the runs, and `fit` fits a model to them with SciPy and scikit-learn. The model is stored as plain
numbers, and `model` evaluates it with NumPy alone, so that the webhook loads neither library.
"""
