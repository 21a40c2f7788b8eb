"""The Dagster shell around the pipeline's steps."""

import warnings

# Single-run backfills are in beta and partitioned checks in preview. That is ours to track, and no news to a user.
warnings.filterwarnings(
    "ignore", message="Parameter `backfill_policy`|Specifying a partitions_def on an AssetCheckSpec"
)
