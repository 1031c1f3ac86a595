"""Finds and reads event logs on disk, in object stores and on History Servers."""
