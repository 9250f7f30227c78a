"""Benchmarks. They run against servers of their own, on loopback, and stop by themselves."""
