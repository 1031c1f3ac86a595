"""Event-log lines, REST replies and Spark settings, decoded into typed runs, stages and tasks."""
