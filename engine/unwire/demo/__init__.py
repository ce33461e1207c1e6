"""A synthetic shot for demonstrations and benchmarks."""
