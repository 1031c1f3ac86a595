"""Recommends Spark settings: for one recurring job in `job`, and for a whole cluster in `cluster`."""
