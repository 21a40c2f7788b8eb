"""The paired permutation test: if two checkpoints are equal, swapping their answers on a cluster changes nothing."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vev_assets.stats.bootstrap import draws_at_once
from vev_assets.stats.metrics import Metric, accuracy
from vev_assets.stats.rows import Floats, Labels, Mask, Rows

_ENUMERATED = 12  # If at most this many clusters differ, every swap is tried equally often, and the test is exact.
SWAPS = 2**_ENUMERATED
_SUMMED = 64  # If at most this many clusters agree, each gets a sign. The sum of more is drawn from its normal curve.


def swap(
    metric: Metric, first: Rows, second: Rows, random: np.random.Generator, keys: Labels | None
) -> tuple[Floats, Floats]:
    """Swap whole clusters, and return the `swapped` and `balance` of an `Evidence`.

    With a key for each row, the rows that have one key are swapped together in every benchmark.
    """
    differs = np.isin(first.cluster, first.cluster[first.value != second.value])
    names, leaders, cluster = np.unique(first.cluster[differs], return_index=True, return_inverse=True)
    swaps = _swaps(len(names), random) if keys is None or not len(names) else _swaps_by_key(keys[differs][leaders])
    balance = _signed_sums(swaps, np.bincount(cluster)) + _agreeing_balance(first.cluster[~differs], random)
    if metric.statistic is accuracy:  # Swapping a cluster only changes the sign of its part of a plain mean.
        differences = _signed_sums(swaps, np.bincount(cluster, (second.value - first.value)[differs])) / len(first)
    else:
        differences = _differences(metric, first, second, differs, swaps) if differs.any() else np.zeros(SWAPS)
    return differences, balance / len(first)


def _differences(metric: Metric, first: Rows, second: Rows, differs: Mask, swaps: NDArray[np.uint8]) -> Floats:
    cluster = np.unique(first.cluster[differs], return_inverse=True)[1]
    # A swap is a weighting of these rows: those that agree always count, and of the others, one side's.
    rows = _stack(metric, [first.where(~differs), first.where(differs), second.where(differs)])
    shared, step = (~differs).sum(), draws_at_once(len(rows))
    weights = np.ones((min(step, SWAPS), len(rows)))

    def taking_first(where: Mask) -> Floats:
        batch = weights[: len(where)]
        batch[:, shared : shared + len(cluster)], batch[:, shared + len(cluster) :] = where, ~where
        return metric.statistic(rows, batch)

    by_cluster = (np.unpackbits(swaps[start : start + step], axis=1).view(bool) for start in range(0, SWAPS, step))
    by_row = (bits.take(cluster, axis=1) for bits in by_cluster)
    return np.concatenate([taking_first(swapped) - taking_first(~swapped) for swapped in by_row])


def p_value(swapped: Floats) -> float:
    """Return the two-sided p-value."""
    return float(np.mean(np.abs(swapped) >= abs(swapped[0]) * (1 - 1e-9) - 1e-12))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding among them is no more than the level."""
    adjusted, least = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        adjusted[index] = least = min(1.0, max(least, p_values[index] * (len(p_values) - rank)))
    return adjusted


def holm_levels(p_values: Sequence[float], level: float) -> list[float]:
    """Return the level at which Holm's method tests each. After the first that it keeps, all have that one's."""
    levels, left = [level] * len(p_values), len(p_values)
    for index in np.argsort(p_values):
        levels[index] = level / left
        if p_values[index] * left <= level:
            left -= 1
    return levels


def _agreeing_balance(cluster: Labels, random: np.random.Generator) -> Floats:
    """Return the signed sum of the agreeing clusters' sizes under each swap, which is all that their swap changes."""
    sizes = np.unique(cluster, return_counts=True)[1]
    if len(sizes) <= _SUMMED:
        return _signed_sums(_swaps(len(sizes), random), sizes)
    total = sizes.sum()
    return np.concatenate([[total], random.normal(0, np.linalg.norm(sizes), SWAPS - 1).clip(-total, total)])


def _signed_sums(swaps: NDArray[np.uint8], sizes: NDArray[np.intp] | Floats) -> Floats:
    step = draws_at_once(max(1, len(sizes)))
    bits = (np.unpackbits(swaps[start : start + step], axis=1, count=len(sizes)) for start in range(0, SWAPS, step))
    return np.asarray(sizes.sum() - 2 * np.concatenate([batch @ sizes.astype(np.float64) for batch in bits]))


def _swaps(clusters: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Return a bit for each cluster in each swap. The order is random, so that several benchmarks' can be joined."""
    if clusters <= _ENUMERATED:
        numbers = np.concatenate([[0], 1 + random.permutation(SWAPS - 1)])
        return np.packbits(numbers[:, None] >> np.arange(clusters) & 1, axis=1)
    swaps = random.integers(256, size=(SWAPS, clusters // 8 + 1), dtype=np.uint8)
    swaps[0] = 0
    return swaps


def _swaps_by_key(keys: Labels) -> NDArray[np.uint8]:
    streams = b"".join(hashlib.shake_128(key.encode()).digest(SWAPS // 8) for key in keys)
    bits = np.unpackbits(np.frombuffer(streams, np.uint8)).reshape(len(keys), SWAPS)
    bits[:, 0] = 0
    return np.ascontiguousarray(np.packbits(bits.T, axis=1))


def _stack(metric: Metric, sides: Sequence[Rows]) -> Rows:
    tags = {name: np.concatenate([side.tag(name) for side in sides]) for name in sides[0].tags}
    if metric.group:  # The two checkpoints' answers on a group are two groups.
        marked = [np.strings.add(str(index), side.tag(metric.group)) for index, side in enumerate(sides)]
        tags[metric.group] = np.concatenate(marked)
    return Rows(
        np.concatenate([side.value for side in sides]),
        np.concatenate([side.confidence for side in sides]),
        np.concatenate([side.cluster for side in sides]),
        tags,
        {name: np.concatenate([side.measure(name) for side in sides]) for name in sides[0].measures},
    )
