"""The decisions about where and when Spark's pods run, as pure functions that the webhook and the controller call.

`admission` decides whether an application starts, `placement` where its executors go, and `remediation` whether to
evict one. `thresholds` holds the numbers behind those decisions. The webhook and the controller's main process import
this package, so it must not import pandas, scikit-learn or SciPy.
"""
