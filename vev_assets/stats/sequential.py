"""Look at growing samples of a benchmark, and decide when the rest of it need not be asked."""

import math
from collections.abc import Sequence
from enum import StrEnum
from itertools import count, takewhile
from statistics import NormalDist

from vev_assets.stats.verdict import ALPHA, Evidence, Word

_FIRST_CLUSTERS = 20
_GROWTH = 2 ** (1 / 3)
_MOST_OF_A_SAMPLE = 0.9  # A larger one saves too little.
_EARLY_ALPHA = 0.025  # The early looks share it.
_EASING = 0.8  # A late look has nearly the full run's items, and so adds few false verdicts of its own.
_LEAST_LOOKS = 10  # A small benchmark has few looks, but its few changed items make each less exact.
_FUTILE_CHANCE = 1 / 6
_MISS_CHANCE = 0.02
_PLAIN_ERRORS = 6  # A fall is plain from this many of the full run's standard errors, within the next two bounds.
_LEAST_PLAIN, _MOST_PLAIN = 0.02, 0.1  # of full marks


class Stop(StrEnum):
    """The reason why the rest of the items need not be asked."""

    DECIDED = "decided"
    WITHIN_MARGIN = "within_margin"
    FUTILE = "futile"  # They are unlikely to give a verdict.


def sample_sizes(clusters: int) -> list[int]:
    """Return how many clusters each look has. The last has all.

    Sizes are counts and not shares, since in a mean of benchmarks an item tells most where the fewest have been asked.
    """
    sizes = (round(_FIRST_CLUSTERS * _GROWTH**look) for look in count())
    return [*takewhile(lambda size: size <= _MOST_OF_A_SAMPLE * clusters, sizes), clusters]


def strictness(early_looks: int, share: float) -> float:
    """Return what the level is divided by at a look with this share of the items.

    The last look keeps the level, and so is an ordinary full run. The false verdicts that the early ones add are mostly
    made up for by those that a stop for futility prevents.
    """
    return float((max(early_looks, _LEAST_LOOKS) * ALPHA / _EARLY_ALPHA) ** (1 - _EASING * share))


def reason_to_stop(
    word: Word,
    overall: Evidence,
    benchmarks: Sequence[tuple[Word, Evidence]],
    margin: float = 0,
    *,
    is_within: bool = False,
) -> Stop | None:
    """Return why to stop at this look, if so. The words are verdicts at its level, and `is_within` is of the `margin`.

    Unless something is worse already, every benchmark must be shown not to have fallen plainly, or a gate would pass.
    """
    is_any_worse = "worse" in (word, *(verdict for verdict, _ in benchmarks))
    if not is_any_worse and any(_may_have_fallen(evidence, margin) for _, evidence in benchmarks):
        return None
    if word != "unclear":
        return Stop.DECIDED
    return Stop.WITHIN_MARGIN if is_within else Stop.FUTILE if _is_futile(overall) else None


def _is_futile(evidence: Evidence) -> bool:
    """Tell whether the full run is unlikely to give a verdict even in the direction that the sample leans."""
    hoped = abs(evidence.gain) + _quantile(_FUTILE_CHANCE) * _drift(evidence, evidence.variance)
    return hoped < _quantile(ALPHA / 2) * _full_error(evidence)


def _may_have_fallen(evidence: Evidence, margin: float) -> bool:
    """Tell whether the full run could yet show a plain fall, whose broken items would add to the sample's variance."""
    by_noise = _PLAIN_ERRORS * _full_error(evidence) / evidence.span
    plain = evidence.span * min(_MOST_PLAIN, max(by_noise, margin, _LEAST_PLAIN))
    drift = _drift(evidence, evidence.variance + plain * evidence.span / evidence.clusters)
    return drift > 0 and evidence.gain - _quantile(_MISS_CHANCE) * drift <= -plain


def _full_error(evidence: Evidence) -> float:
    return math.sqrt(evidence.variance * evidence.seen)


def _drift(evidence: Evidence, variance: float) -> float:
    """Return the standard deviation of the full run's difference about the sample's."""
    return math.sqrt(variance * max(0.0, 1 - evidence.seen))


def _quantile(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)
