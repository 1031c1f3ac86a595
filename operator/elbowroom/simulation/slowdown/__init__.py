"""Learns how much each condition on a node slows a task, from runs that were placed in different ways."""
