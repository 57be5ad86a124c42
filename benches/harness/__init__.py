"""Runs a benchmark on Threescore and on DuckDB. `benches/run` is the entry point."""
