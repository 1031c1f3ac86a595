"""Explains one run: why it failed or was slow, what that cost, and what to change. Start at `diagnose`."""
