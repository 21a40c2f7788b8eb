"""The Dagster shell around the pipeline's steps."""
