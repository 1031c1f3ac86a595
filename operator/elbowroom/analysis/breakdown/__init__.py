"""Where a run's time went, after Ousterhout's blocked-time analysis and Monotasks."""
