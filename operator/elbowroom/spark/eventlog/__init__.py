"""Finds, opens and decompresses event logs."""
