"""Detects executors that other pods slow down.

The pipeline is `windows`, `features`, `detector`, `slowdowns` and `findings`. It runs in the controller's main process,
so apart from `training` it imports neither pandas, SciPy nor scikit-learn.
"""
