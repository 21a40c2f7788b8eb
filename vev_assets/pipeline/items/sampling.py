"""Draw seeded, stratified samples of whole clusters."""

import numpy as np
import polars as pl

from vev_assets.core.hashing import digest
from vev_assets.pipeline.items.table import LOOK, SAMPLE, TAG
from vev_assets.pipeline.plan import Task
from vev_assets.stats.sequential import sample_sizes


def in_sample(table: pl.DataFrame, size: int, stratum: pl.Expr, seed: int) -> pl.Series:
    """Mark at most `size` rows, but at least one cluster."""
    fits = (pl.col("rows").cum_sum() <= size) | (pl.int_range(pl.len()) == 0)
    return table["cluster"].is_in(_clusters_in_order(table, stratum, seed).filter(fits)["cluster"].implode())


def sample(task: Task, table: pl.DataFrame, size: int, seed: int) -> pl.Series:
    return in_sample(table, size, _stratum(task, table), seed)


def with_looks(task: Task, table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Give each row the number of the first of a quick run's samples that holds it."""
    clusters = _clusters_in_order(table, _stratum(task, table), seed)["cluster"]
    looks = np.searchsorted(sample_sizes(len(clusters)), np.arange(len(clusters)), "right")
    return table.with_columns(pl.col("cluster").replace_strict(clusters, looks).alias(LOOK))


def _stratum(task: Task, table: pl.DataFrame) -> pl.Expr:
    return tag_column(table, task.benchmark.slices[0] if task.benchmark.slices else "")


def _clusters_in_order(table: pl.DataFrame, stratum: pl.Expr, seed: int) -> pl.DataFrame:
    """Order the clusters so that any number of the first have the strata in proportion.

    The order is the same whatever that of the rows, and a larger sample holds a smaller one.
    """

    def uniform(text: str) -> float:
        return int(digest(seed, text)[:12], 16) / 16**12

    clusters = table.group_by("cluster").agg(rows=pl.len(), stratum=stratum.fill_null("").min())
    order = clusters.with_columns(
        draw=pl.Series([uniform(cluster) for cluster in clusters["cluster"]], dtype=pl.Float64),
        offset=pl.Series([uniform(f"stratum {name}") for name in clusters["stratum"]], dtype=pl.Float64),
    ).with_columns(quantile=((pl.col("draw").rank("ordinal") - pl.col("offset")) / pl.len()).over("stratum"))
    return order.sort("quantile", "cluster")


def repeat_for_samples(task: Task, table: pl.DataFrame) -> pl.DataFrame:
    """Give each of an item's samples a row in the item's cluster. A metric's group holds only one sample's rows."""
    if task.samples == 1:
        return table
    rows = table.with_columns(pl.int_ranges(pl.repeat(task.samples, pl.len())).alias(SAMPLE)).explode(SAMPLE)
    suffix = pl.when(pl.col(SAMPLE) > 0).then(pl.format("~{}", pl.col(SAMPLE) + 1)).otherwise(pl.lit(""))
    groups = {TAG + metric.group for metric in task.metrics if metric.group} & set(table.columns)
    return rows.with_columns(pl.col(column) + suffix for column in ("id", *groups))


def sample_numbers(table: pl.DataFrame) -> pl.Series:
    return table.get_column(SAMPLE, default=pl.zeros(len(table), pl.Int64, eager=True))


def source_ids(table: pl.DataFrame) -> pl.Series:
    """Return the id that each row's item has in the benchmark."""
    is_repeat = sample_numbers(table) > 0
    return table.select(pl.when(is_repeat).then(pl.col("id").str.replace(r"~\d+$", "")).otherwise("id")).to_series()


def tag_column(table: pl.DataFrame, name: str) -> pl.Expr:
    return pl.col(TAG + name) if TAG + name in table.columns else pl.lit(None, pl.String)
