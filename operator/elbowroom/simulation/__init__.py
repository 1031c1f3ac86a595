"""Replays recorded runs under another policy or on another cluster."""
