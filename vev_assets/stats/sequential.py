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
_EARLY_ALPHA = 0.035  # The looks share it. They overlap so much that together they add under 1% of false verdicts.
_LEAST_LOOKS = 10  # A small benchmark has few looks, but its few changed items make each less exact.
_FUTILE_CHANCE = 0.15
_MISS_CHANCE = 0.02
_PLAIN_FALL = 0.1  # of full marks
_PLAIN_ERRORS = 6  # A fall by this many of the full run's standard errors is plain too.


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


def strictness(early_looks: int) -> float:
    """Return what the level is divided by at an early look. The last look keeps it, and so is an ordinary full run."""
    return max(early_looks, _LEAST_LOOKS) * ALPHA / _EARLY_ALPHA


def reason_to_stop(
    word: Word, overall: Evidence, benchmarks: Sequence[tuple[Word, Evidence]], *, is_within_margin: bool = False
) -> Stop | None:
    """Return why to stop at this look, if so. The words are verdicts at its level.

    Unless something is worse already, every benchmark must be shown not to have fallen plainly, or a gate would pass.
    """
    is_any_worse = "worse" in (word, *(verdict for verdict, _ in benchmarks))
    if not is_any_worse and any(_may_have_fallen(evidence) for _, evidence in benchmarks):
        return None
    if word != "unclear":
        return Stop.DECIDED
    return Stop.WITHIN_MARGIN if is_within_margin else Stop.FUTILE if _is_futile(overall) else None


def _is_futile(evidence: Evidence) -> bool:
    """Tell whether the full run is unlikely to give a verdict even in the direction that the sample leans."""
    hoped = abs(evidence.gain) + _quantile(_FUTILE_CHANCE) * _drift(evidence, evidence.variance)
    return hoped < _quantile(ALPHA / 2) * _full_error(evidence)


def _may_have_fallen(evidence: Evidence) -> bool:
    """Tell whether the full run could yet show a plain fall, whose broken items would add to the sample's variance."""
    plain = min(_PLAIN_FALL * evidence.span, _PLAIN_ERRORS * _full_error(evidence))
    drift = _drift(evidence, evidence.variance + plain * evidence.span / evidence.clusters)
    return drift > 0 and evidence.gain - _quantile(_MISS_CHANCE) * drift <= -plain


def _full_error(evidence: Evidence) -> float:
    return math.sqrt(evidence.variance * evidence.seen)


def _drift(evidence: Evidence, variance: float) -> float:
    """Return the standard deviation of the full run's difference about the sample's."""
    return math.sqrt(variance * max(0.0, 1 - evidence.seen))


def _quantile(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)
