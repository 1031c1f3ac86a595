"""Detects executors that their node or its other pods slow down.

`candidates` finds slow ranges of tasks, using `columns`, `comparison` and `windows`. `slowdowns` names the cause of
each, using `features` and `detector`, and `findings` reports it. All this runs in the controller's main process, so
apart from `training` it imports neither pandas, SciPy nor scikit-learn.
"""
