"""Say how much of a difference is left under a control, and whether what the control takes away is its cause."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vev_assets.stats.bootstrap import resample, term
from vev_assets.stats.intervals import LEVEL, unseen_share, with_room_for_the_unseen
from vev_assets.stats.metrics import Metric, accuracy
from vev_assets.stats.priors import Answers, beyond_chance
from vev_assets.stats.rows import Floats, Labels, Mask, Rows
from vev_assets.stats.verdict import Word

STRICT = 0.99  # the level at which a gain is put down to a cause
_DRAWS = 200  # They give only a standard error.

Extent = Literal["all", "most"]


@dataclass(frozen=True)
class Change:
    """A mean over items, with a standard error that counts whole clusters."""

    value: float
    error: float
    n: int
    freedom: float  # its degrees; with none, nothing is known of the error
    unseen: float  # the share of the items that could be unlike any in the sample

    @classmethod
    def of(cls, values: Floats, cluster: Labels) -> "Change":
        sums = np.bincount(np.unique(cluster, return_inverse=True)[1], values - values.mean())
        error = math.sqrt(sums @ sums * len(sums) / max(1, len(sums) - 1)) / len(values)
        return cls(float(values.mean()), error, len(values), len(sums) - 1, unseen_share(len(sums)))

    def reach(self, level: float = LEVEL) -> float:
        """Return half the width of Student's interval."""
        from scipy.special import stdtrit

        return self.error * float(stdtrit(self.freedom, (1 + level) / 2)) + 1e-9 if self.freedom > 0 else math.inf

    def is_clear(self, sign: float, level: float = LEVEL) -> bool:
        return sign * self.value > self.reach(level)

    def word(self, tests: int = 1) -> Word:
        """Return the verdict of Student's test, with Bonferroni's correction for so many."""
        level = 1 - (1 - LEVEL) / tests
        return "better" if self.is_clear(1, level) else "worse" if self.is_clear(-1, level) else "unclear"

    def interval(self, least: float = -1.0) -> tuple[float, float]:
        reach = min(self.reach(), 2.0)
        return with_room_for_the_unseen((self.value - reach, self.value + reach), self.value, self.unseen, (least, 1.0))


@dataclass(frozen=True)
class Split:
    """A difference, and the two parts into which one control splits it."""

    whole: Change
    left: Change
    explained: Change

    @classmethod
    def unchanged(cls, whole: Change) -> "Split":
        return cls(whole, whole, replace(whole, value=0.0, error=0.0))

    @property
    def sign(self) -> int:
        return 1 if self.whole.value > 0 else -1

    @property
    def is_halved(self) -> bool:
        return self.sign * self.left.value <= abs(self.whole.value) / 2 > 0

    def is_cause(self, level: float = STRICT) -> bool:
        """Return whether at most half is left, and clearly less than all, which a merely noisy control cannot show."""
        return self.is_halved and self.explained.is_clear(self.sign, level)

    @property
    def extent(self) -> Extent | None:
        """Return how much of the difference the control is shown to explain."""
        sign, half = self.sign, abs(self.whole.value) / 2
        if not self.is_cause(STRICT if sign > 0 else LEVEL):  # A loss stays a loss, whatever is named.
            return None
        if not self.left.is_clear(sign):
            return "all"
        return "most" if sign * self.left.value + self.left.reach() <= half else None

    @property
    def hides_a_loss(self) -> bool:
        is_hidden = self.explained.is_clear(1, STRICT) and self.explained.value >= -self.left.value / 2
        return is_hidden and self.left.is_clear(-1, STRICT)


def mean_change(parts: Sequence[Change], weights: Sequence[float]) -> Change:
    """Return the weighted mean over benchmarks, with Welch and Satterthwaite's degrees of freedom."""
    shares, freedoms = np.divide(weights, sum(weights)), np.array([part.freedom for part in parts])
    variances = np.square(shares * [part.error for part in parts])
    spread = (variances**2 / np.maximum(freedoms, 1)).sum()
    return Change(
        float(shares @ [part.value for part in parts]),
        math.sqrt(variances.sum()),
        sum(part.n for part in parts),
        float(variances.sum() ** 2 / spread if spread > 0 and freedoms.any() else freedoms.max()),
        float(max(shares * [part.unseen for part in parts])),
    )


def mean_split(parts: Sequence[Split], weights: Sequence[float]) -> Split:
    return Split(*(mean_change(changes, weights) for changes in zip(*(vars(p).values() for p in parts), strict=True)))


def change_in(metric: Metric, first: Rows, second: Rows, among: Mask, seed: int) -> Change | None:
    """Return the second's rate minus the first's, or None if it is undefined on these items."""
    _, rows, statistic, _ = term(metric, second, among, first)
    if not len(rows) or np.isnan(value := statistic(np.ones((1, len(rows))))[0]):
        return None
    if metric.statistic is accuracy and len(rows) == among.sum():
        return Change.of(rows.value - first.valued_by(metric.reads).value[among], rows.cluster)
    error = np.nanstd(np.append(resample(statistic, rows, seed, _DRAWS), value))
    return replace(Change.of(rows.value, rows.cluster), value=float(value), error=float(error))


def split_by_items(metric: Metric, first: Rows, second: Rows, among: Mask, kept: Mask, seed: int) -> Split | None:
    """Split a difference into that on the kept items, and what the others add to it."""
    whole, left, rest = (change_in(metric, first, second, among & part, seed) for part in (among, kept, ~kept))
    if not (whole and left):
        return None
    rest = rest or whole
    error = (1 - left.n / whole.n) * math.hypot(left.error, rest.error)
    return Split(whole, left, replace(rest, value=whole.value - left.value, error=error))


def split_by_values(whole: Floats, explained: Floats, cluster: Labels) -> Split:
    return Split(*(Change.of(values, cluster) for values in (whole, whole - explained, explained)))


def split_by_prior(first: Answers, second: Answers, before: Floats, after: Floats, cluster: Labels) -> Split | None:
    """Split a difference in the items' values into what is left beyond chance, and what the priors earn."""
    old, new = beyond_chance(first, before), beyond_chance(second, after)
    if old is None or new is None:
        return None
    explained = after - before - (new - old)
    split = split_by_values(after - before, explained, cluster)
    # This table's skew is a fact, and no matter of chance. So the test is of the answers within each gold label.
    _, stratum, sizes = np.unique(first.strata, return_inverse=True, return_counts=True)
    means = np.where(sizes > 1, np.bincount(stratum, explained) / sizes, 0)
    within = Change.of((explained - means[stratum]) * np.sqrt(sizes / np.maximum(1, sizes - 1))[stratum], cluster)
    freedom = len(np.unique(cluster[first.exceptions])) - 1
    return Split(
        split.whole,
        replace(split.left, freedom=freedom),
        replace(split.explained, error=within.error, freedom=freedom),
    )
