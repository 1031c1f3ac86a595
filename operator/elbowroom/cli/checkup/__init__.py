"""Judges an installation from what was seen of it, for `elbowroom doctor`."""
