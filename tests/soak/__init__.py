"""The soak test: churn and random faults on a real API server. `make soak` runs it."""
