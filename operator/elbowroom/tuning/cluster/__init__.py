"""Advice for a whole cluster, from all of its recorded runs."""
