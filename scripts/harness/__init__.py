"""Runs deltafs and its peers, for the interop tests and the benchmarks."""
