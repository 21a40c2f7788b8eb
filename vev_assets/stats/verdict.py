"""Decide between better, worse and unclear, from the evidence on one benchmark or on several together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np

from vev_assets.stats.bootstrap import full_marks, usable_rows
from vev_assets.stats.intervals import LEVEL, swap_interval, unseen_share, with_room_for_the_unseen
from vev_assets.stats.metrics import Metric
from vev_assets.stats.permutation import SWAPS, holm, holm_levels, p_value, swap
from vev_assets.stats.rows import Floats, Labels, Mask, Rows

ALPHA = round(1 - LEVEL, 6)
POWER = 0.8
LEAST_COVERAGE = 0.98  # the share of the items that must be scored for a figure to be compared
_LEAST_SWAPS = 4  # beyond a bound, for them to show where it is

Word = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Evidence:
    """The permutation test's result for the second checkpoint minus the first."""

    unit: str
    n: int
    clusters: int
    fixed: int
    broken: int
    span: float  # what all items are worth
    step: float  # what one item is worth
    unseen: float  # the share of the items that could be unlike any in the sample
    swapped: Floats  # the difference under each swap, the first being none
    balance: Floats  # the share of the items that each swap leaves, minus the share that it swaps
    before: float | None = None  # the first checkpoint's figure on these items
    seen: float = 1.0  # how much of the full run's information an early look has

    @property
    def gain(self) -> float:
        """Return the difference, with the sign that makes more of it better."""
        return float(self.swapped[0] if self.unit in ("rate", "points") else -self.swapped[0])

    @property
    def variance(self) -> float:
        """Return the difference's variance, as if one more cluster had changed, so that it is never zero."""
        return float(np.mean(self.swapped**2) + (self.step * self.n / self.clusters) ** 2)


@dataclass(frozen=True)
class Outcome:
    verdict: Word
    difference: float
    low: float
    high: float
    p: float
    detectable: float | None  # None where there are too few clusters to detect anything


@dataclass(frozen=True)
class Decision(Outcome):
    n: int
    fixed: int
    broken: int
    before: float | None = None


def compute_evidence(
    metric: Metric, first: Rows, second: Rows, among: Mask, seed: int, stream: int = 0, keys: Labels | None = None
) -> Evidence | None:
    """Test the items that are scored for both. Benchmarks that will be averaged each need a `stream` of their own."""
    both = usable_rows(metric, first, among) & usable_rows(metric, second, among)
    if not both.any():
        return None
    first, second = (side.valued_by(metric.reads).where(both) for side in (first, second))
    random, clusters = np.random.default_rng([seed, stream]), len(np.unique(first.cluster))
    swapped, balance = swap(metric, first, second, random, None if keys is None else keys[both])
    span = full_marks(metric, first)
    return Evidence(
        metric.unit,
        n=len(first),
        clusters=clusters,
        fixed=int((second.value > first.value).sum()),
        broken=int((second.value < first.value).sum()),
        span=span,
        step=span / len(first),
        unseen=unseen_share(clusters),
        swapped=swapped,
        balance=balance,
        before=float(metric.statistic(first, np.ones((1, len(first))))[0]),
    )


def average_evidence(parts: Sequence[Evidence], weights: Sequence[float] | None = None) -> Evidence:
    """Return the evidence on the mean of several benchmarks' rates. By default they count alike."""
    if any(part.unit != "rate" for part in parts):
        raise ValueError("only rates can be averaged")
    befores = [part.before for part in parts if part.before is not None]
    shares = np.divide(weights, sum(weights)) if weights else np.full(len(parts), 1 / len(parts))
    return Evidence(
        "rate",
        n=sum(part.n for part in parts),
        clusters=sum(part.clusters for part in parts),
        fixed=sum(part.fixed for part in parts),
        broken=sum(part.broken for part in parts),
        span=1.0,
        step=float(min(shares * [part.step for part in parts])),
        unseen=float(max(shares * [part.unseen for part in parts])),
        swapped=np.average([part.swapped for part in parts], axis=0, weights=weights),
        balance=np.average([part.balance for part in parts], axis=0, weights=weights),
        before=float(shares @ befores) if len(befores) == len(parts) else None,
        seen=float(np.average([part.seen for part in parts], weights=shares**2 * [part.variance for part in parts])),
    )


def decide(family: Sequence[Evidence], picked_from: int = 1, strictness: float = 1) -> list[Decision]:
    """Decide on each test, with Holm's correction across the family, which applies to the intervals too.

    The first checkpoint may have been picked as the highest of several on these items, and so owe its lead to luck.
    At one of several looks, the level is divided by `strictness`.
    """
    family = [
        _allowing_for(evidence, ALPHA / len(family), strictness * (1 if evidence.gain > 0 else picked_from))
        for evidence in family
    ]
    p_values = [p_value(evidence.swapped) for evidence in family]
    steps = zip(family, holm(p_values), holm_levels(p_values, ALPHA), strict=True)
    return [_decision(evidence, p, level, ALPHA / len(family)) for evidence, p, level in steps]


def least_changes(level: float) -> int:
    """Return how many clusters must change. Fewer are too likely by chance, even all in one direction."""
    return math.ceil(math.log2(2 / level))


def _allowing_for(evidence: Evidence, level: float, chances: float) -> Evidence:
    """Stretch the swaps, so that a difference must pass Bonferroni's bound for so many chances to be found.

    Where the swaps are too few to show that bound, it is found from the normal curve.
    """
    if chances == 1:
        return evidence
    sizes, normal = np.sort(np.abs(evidence.swapped))[::-1], NormalDist()
    usual, strict = (int(share * len(sizes) + 1e-9) for share in (level, level / chances))
    if strict >= _LEAST_SWAPS and sizes[usual] > 0:
        factor = sizes[strict] / sizes[usual]
    else:
        factor = normal.inv_cdf(level / 2 / chances) / normal.inv_cdf(level / 2)
    stretch = np.full(len(sizes), factor)
    stretch[0] = 1
    return replace(evidence, swapped=evidence.swapped * stretch, balance=evidence.balance * stretch)


def _decision(evidence: Evidence, p: float, level: float, strictest_level: float) -> Decision:
    difference = float(evidence.swapped[0])
    verdict: Word = "unclear" if p > ALPHA else "better" if evidence.gain > 0 else "worse"
    low, high = _interval(evidence, level, holds_zero=verdict == "unclear")
    detectable = _detectable(evidence, strictest_level if verdict == "unclear" else level)
    if detectable is not None and verdict == "unclear":  # The interval leaves this much room, whatever was seen.
        detectable = max(detectable, evidence.unseen * evidence.span)
    return Decision(
        verdict, difference, low, high, p, detectable, evidence.n, evidence.fixed, evidence.broken, evidence.before
    )


def _interval(evidence: Evidence, level: float, *, holds_zero: bool) -> tuple[float, float]:
    """Return the test's interval. It is widened for clusters that the sample lacks, but never across zero."""
    tested = swap_interval(evidence.swapped, evidence.balance, level)
    bounds = -evidence.span, evidence.span
    low, high = with_room_for_the_unseen(tested, float(evidence.swapped[0]), evidence.unseen, bounds)
    if holds_zero:  # A tie at zero may have been rounded to either side of it.
        return min(low, 0.0), max(high, 0.0)
    return tested[0] if low <= 0 < tested[0] else low, tested[1] if high >= 0 > tested[1] else high


def _detectable(evidence: Evidence, level: float) -> float | None:
    """Return the true difference that the test finds with `POWER`, if the two disagree as often as they did."""
    if evidence.clusters < least_changes(level) or level < 1 / SWAPS:
        return None
    spread = math.sqrt(np.mean(evidence.swapped**2))
    normal = NormalDist()
    by_spread = (normal.inv_cdf(1 - level / 2) + normal.inv_cdf(POWER)) * spread
    return max(by_spread, least_changes(level) * evidence.step)
