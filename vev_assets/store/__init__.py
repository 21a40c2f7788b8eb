"""Parquet parts, the prediction cache and the DuckDB file."""
