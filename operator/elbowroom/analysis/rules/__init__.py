"""Rules that find a job's own problems in its task metrics and SQL plans."""
