"""A quick comparison of two arrays of scores, by the product's own test and stopping rule."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from vev_assets.stats.metrics import ACCURACY
from vev_assets.stats.rows import Rows
from vev_assets.stats.sequential import reason_to_stop, sample_sizes, strictness
from vev_assets.stats.verdict import Decision, average_evidence, compute_evidence, decide


class Replayed(NamedTuple):
    overall: Decision
    is_any_worse: bool
    share: float  # of the items


class Replay:
    """The scores are (benchmarks, items). With a `priority`, an item's chance to be asked is in proportion to it."""

    def __init__(self, first, second, seed, priority=None):
        self.sides, self.seed, self.priority = (first, second), seed, priority
        self.sizes = sample_sizes(first.shape[1])
        self.places = np.random.default_rng(seed).random(first.shape) / (1 if priority is None else priority)
        self.evidence = cache(lambda size: [self._evidence(benchmark, size) for benchmark in range(len(first))])

    def full(self, sign=1):
        return self._look(self.sizes[-1], sign, 1, 0)[0]

    def quick(self, sign=1, margin=0):
        """A `sign` of -1 judges the first against the second."""
        for size in self.sizes[:-1]:
            replayed, stop = self._look(size, sign, strictness(len(self.sizes) - 1, size / self.sizes[-1]), margin)
            if stop:
                return replayed
        return self.full(sign)

    def _look(self, size, sign, stricter, margin):
        parts = [replace(part, swapped=sign * part.swapped) for part in self.evidence(size)]
        mean = average_evidence(parts)
        (overall,), words = decide([mean], 1, stricter), [one.verdict for one in decide(parts, 1, stricter)]
        is_within = max(-overall.low, overall.high) < margin
        stop = reason_to_stop(overall.verdict, mean, list(zip(words, parts, strict=True)), margin, is_within=is_within)
        return Replayed(overall, "worse" in (overall.verdict, *words), size / self.sizes[-1]), stop

    def _evidence(self, benchmark, size):
        places, total = self.places[benchmark], self.sizes[-1]
        edge = np.sort(places)[size] if size < total else np.inf
        asked, weight, seen = places < edge, 1, size / total
        first, second = (side[benchmark][asked] for side in self.sides)
        if self.priority is not None:  # Horvitz and Thompson's weights keep the difference unbiased.
            stands_for = 1 / np.minimum(1, self.priority[benchmark][asked] * edge)
            changes = (second - first) ** 2
            weight = stands_for * seen
            seen = (stands_for @ changes + total / size) / (stands_for**2 @ changes + (total / size) ** 2)
        rows = (Rows(side * weight, np.full(size, np.nan), np.arange(size).astype(str)) for side in (first, second))
        return replace(compute_evidence(ACCURACY, *rows, np.ones(size, bool), self.seed, benchmark), seen=seen)
