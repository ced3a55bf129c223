"""Benchmarks. Each module with a `run()` is one, under its own name."""
