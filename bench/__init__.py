"""Benchmarks. `python -m bench` runs them all, and prints each figure beside its target."""
