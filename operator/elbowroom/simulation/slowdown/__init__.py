"""Learns how much each condition slows a task, from runs that were placed in different ways."""
