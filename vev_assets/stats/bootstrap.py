"""Estimates with 95% intervals, by drawing whole clusters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vev_assets.stats.metrics import Metric
from vev_assets.stats.rows import Floats, Mask, Rows

DRAWS = 2000
LEVEL = 0.95
_WEIGHTS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    n: int
    clusters: int
    note: str | None = None


def estimate(
    metric: Metric, rows: Rows, *, among: Mask | None = None, seed: int = 0, draws: int = DRAWS
) -> Estimate | None:
    """The metric on the scored rows `among` the given ones, or None where it has none to read."""
    rows = rows.where(usable(metric, rows, among))
    return _bootstrap(lambda weights: metric.statistic(rows, weights), metric, rows, seed, draws)


def difference(
    metric: Metric, baseline: Rows, other: Rows, *, among: Mask | None = None, seed: int = 0, draws: int = DRAWS
) -> Estimate | None:
    """`other` minus `baseline` on the items scored for both, under the same draws. Both list the same items."""
    both = usable(metric, baseline, among) & usable(metric, other, among)
    baseline, other = baseline.where(both), other.where(both)
    return _bootstrap(
        lambda weights: metric.statistic(other, weights) - metric.statistic(baseline, weights),
        metric,
        other,
        seed,
        draws,
    )


def usable(metric: Metric, rows: Rows, among: Mask | None = None) -> Mask:
    keep = ~np.isnan(rows.value)
    if among is not None:
        keep &= among
    if metric.applies_to:
        keep &= metric.applies_to(rows)
    if metric.group:
        keep &= ~with_their_groups(metric, rows, ~keep) & (rows.tag(metric.group) != "")
    return keep


def with_their_groups(metric: Metric, rows: Rows, chosen: Mask) -> Mask:
    """The chosen rows, and all that the metric scores together with one of them."""
    if not metric.group:
        return chosen
    groups = rows.tag(metric.group)
    return np.isin(groups, groups[chosen])


def _bootstrap(
    statistic: Callable[[Floats], Floats], metric: Metric, rows: Rows, seed: int, draws: int
) -> Estimate | None:
    if not len(rows):
        return None
    value = float(statistic(np.ones((1, len(rows))))[0])
    names, cluster = np.unique(rows.cluster, return_inverse=True)
    count = len(names)
    low = high = None
    if draws and count > 1:
        random = np.random.default_rng(seed)
        step = max(1, _WEIGHTS_AT_ONCE // len(rows))
        chunks = []
        for done in range(0, draws, step):
            size = min(step, draws - done)
            picks = random.integers(count, size=(size, count)) + np.arange(size)[:, None] * count
            times_drawn = np.bincount(picks.ravel(), minlength=size * count).reshape(size, count)
            chunks.append(statistic(times_drawn.astype(np.float64)[:, cluster]))
        low, high = _interval(np.concatenate(chunks), count)
    return Estimate(value, low, high, len(rows), count, metric.caveat(rows) if metric.caveat else None)


def _interval(values: Floats, clusters: int) -> tuple[float, float] | tuple[None, None]:
    """The expanded percentile interval; none if the metric is undefined on more draws than its tails hold.

    Plain percentiles are too close together on few clusters, as a z interval is against a t interval. So they move
    out by the same factor, which vanishes as the clusters grow many.
    """
    from scipy.special import ndtr, stdtrit

    if np.isnan(values).mean() > (1 - LEVEL) / 2:
        return None, None
    tail = ndtr(np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, (1 - LEVEL) / 2))
    low, high = np.nanquantile(values, [tail, 1 - tail])
    return float(low), float(high)
