"""Runtime models: what earlier runs say about the next one."""
