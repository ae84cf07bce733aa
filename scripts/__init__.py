"""Entry points and benchmarks."""
