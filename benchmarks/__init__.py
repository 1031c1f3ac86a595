"""Benchmarks, each behind a `make bench-*` target."""
