"""A metric is a function of scored rows and row weights.

Weights come as (draws, rows) and the result as (draws,), so that one call gives a whole bootstrap. NaN means that
the metric is undefined on those rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vev_assets.stats.rows import Floats, Labels, Mask, Rows

Statistic = Callable[[Rows, Floats], Floats]
# More is better for a rate and for points, and less for an error. A number, such as a loss, is not a fraction.
Unit = Literal["rate", "error", "points", "number"]


@dataclass(frozen=True)
class Metric:
    name: str
    statistic: Statistic
    unit: Unit = "rate"
    group: str | None = None  # the tag whose items it scores together: a group counts whole or not at all
    applies_to: Callable[[Rows], Mask] | None = None  # the rows that it reads, if not all
    caveat: Callable[[Rows], str | None] | None = None  # why its value on these rows cannot be compared with others
    sliced: bool = True
    paired: bool = True  # whether its difference from the baseline's is reported
    drawn: bool = True  # whether it has an interval
    terms: Statistic | None = None  # if it is a sum of absolute values: the signed ones, for an honest interval
    reads: str | None = None  # the measure that stands in for each row's value
    judged: bool = False  # whether it rests on a judge's verdicts
    parts_are_clusters: bool = False  # If so, a sample of the parts that its caveat counts stands for all of them.


def mean(values: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(weights @ values / (weights @ np.ones(len(values))))


def accuracy(rows: Rows, weights: Floats) -> Floats:
    return mean(rows.value, weights)


def mean_of_ratios(rows: Rows, weights: Floats, tag: str, above: Floats, below: Floats) -> Floats:
    """Return the unweighted mean, over a tag's values, of the ratio of two sums."""
    members = rows.members(tag)
    with np.errstate(invalid="ignore"):
        return np.asarray((weights @ (members * above[:, None]) / (weights @ (members * below[:, None]))).mean(axis=1))


def unless_all(tag: str, count: int, plural: str) -> Callable[[Rows], str | None]:
    """Return the caveat of a metric that needs every value of a tag."""

    def caveat(rows: Rows) -> str | None:
        present = len(np.unique(rows.tag(tag)))
        return f"only {present} of {count} {plural}: not comparable" if present < count else None

    return caveat


def accuracy_on(name: str, tag: str, holds: Callable[[Labels], Mask]) -> Metric:
    return Metric(name, accuracy, applies_to=lambda rows: holds(rows.tag(tag)), sliced=False)


def mean_over(tag: str) -> Statistic:
    """Return the statistic that is the unweighted mean, over a tag's few values, of each one's mean."""
    return lambda rows, weights: mean_of_ratios(rows, weights, tag, rows.value, np.ones(len(rows)))


def mean_of_groups(name: str, group: str) -> Metric:
    """Every group counts alike, whatever its size. A group lies in one cluster, so its members share one weight."""

    def statistic(rows: Rows, weights: Floats) -> Floats:
        _, first, row_group = np.unique(rows.tag(group), return_index=True, return_inverse=True)
        return mean(np.bincount(row_group, rows.value) / np.bincount(row_group), weights[:, first])

    return Metric(name, statistic, group=group, parts_are_clusters=True)


def share_all_right(rows: Rows, weights: Floats, groups: Labels) -> Floats:
    """Return the share of groups with every member right. A group lies in one cluster, so any member has its weight."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    misses = np.bincount(group, weights=rows.value < 1, minlength=len(first))
    return mean((misses == 0).astype(np.float64), weights[:, first])


def all_right(name: str, group: str) -> Metric:
    return Metric(name, lambda rows, weights: share_all_right(rows, weights, rows.tag(group)), group=group)


ACCURACY = Metric("accuracy", accuracy)
UNPARSED_RATE = Metric("unparsed_rate", accuracy, "error", sliced=False, reads="unparsed")
