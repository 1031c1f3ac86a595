"""Where a run's time went, and what would happen if something changed. After Monotasks and blocked-time analysis."""
