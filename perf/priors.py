"""How often the answer prior is named as a cause, in seeded simulations of models whose behaviour is known.

python -m perf.priors [--trials 400]

A model's logits are its skill on the gold, its liking for the first label, and noise that two models partly share.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from vev_assets.pipeline.analysis.causes import why_void
from vev_assets.pipeline.analysis.controls import SKEW, Measured, is_untold
from vev_assets.report.schema import Cause
from vev_assets.stats.controls import Change, split_by_prior
from vev_assets.stats.priors import Answers, choose_without_prior
from vev_assets.stats.rows import Floats


class Case(NamedTuple):
    options: tuple[int, ...]  # The items are spread over these numbers of options.
    skew: float  # the share of the items whose gold is put on the first label; that of the rest is spread evenly
    first: tuple[float, float]  # a model's skill, and its liking for the first label
    second: tuple[float, float]


CASES = {
    "equal, 80% A": Case((4,), 0.73, (1.5, 0), (1.5, 0)),
    "equal, both like A, 80% A": Case((4,), 0.73, (1.5, 1.5), (1.5, 1.5)),
    "real gain, even gold": Case((4,), 0, (1, 0), (1.5, 0)),
    "real gain to 95%, 80% A": Case((4,), 0.73, (1.5, 0), (2.9, 0)),
    "real gain to 95%, 90% Yes": Case((2,), 0.8, (1, 0), (2.35, 0)),
    "small real gain, 90% Yes": Case((2,), 0.8, (1, 0), (1.4, 0)),
    "real gain, both like A, 80% A": Case((4,), 0.73, (1, 1), (2, 1)),
    "real gain, 2 to 5 options": Case((2, 3, 4, 5), 0.6, (1, 0), (2, 0)),
    "real gain, 300 classes": Case((300,), 0.3, (2.5, 0), (3.5, 0)),
    "leans to A, 80% A": Case((4,), 0.73, (1, 0), (1, 1)),
    "leans to A, 50% A": Case((4,), 0.33, (0.5, 0), (0.5, 1.5)),
    "leans to Yes, 90% Yes": Case((2,), 0.8, (1, 0), (1, 1.2)),
    "leans to A, 2 to 5 options": Case((2, 3, 4, 5), 0.6, (1, 0), (1, 1.2)),
    "always A, 80% A": Case((4,), 0.73, (1, 0), (1, 20)),
}
_SHOWN = ("void", "named", "better")


def outcome(case: Case, items: int, random: np.random.Generator, *, by_logits: bool) -> str:
    """Return `void` if the prior takes the verdict away, `named` if it stands beside it, and else the verdict."""
    group, cluster = np.arange(items) % len(case.options), np.arange(items).astype(str)
    options, width = np.array(case.options)[group], max(case.options)
    gold = np.where(random.random(items) < case.skew, 0, random.integers(options))
    shared, sides = random.normal(size=(items, width)), list[tuple[Answers, Answers]]()
    for skill, liking in (case.first, case.second):
        logits: Floats = 0.9 * shared + 0.436 * random.normal(size=shared.shape) + skill * np.eye(width)[gold]
        logits[:, 0] += liking
        chosen, debiased = np.zeros((2, items), np.intp)
        for index, count in enumerate(case.options):
            rows = logits[group == index, :count]
            chosen[group == index] = rows.argmax(axis=1)
            debiased[group == index] = choose_without_prior(rows, gold[group == index])
        sides.append((Answers(gold, chosen, group, options), Answers(gold, debiased, group, options)))
    (old, old_debiased), (new, new_debiased) = sides
    before, after = ((side.chosen == gold).astype(np.float64) for side in (old, new))
    whole, skew = Change.of(after - before, cluster), split_by_prior(old, new, before, after, cluster)
    prior = split_by_prior(old_debiased, new_debiased, before, after, cluster) if by_logits else skew
    splits = {SKEW: skew, Cause.PRIOR: prior} if skew and prior else {}
    if why_void(whole.word, Measured("accuracy", whole, splits, is_untold=is_untold(new))):
        return "void"
    return "named" if whole.word != "unclear" and prior and prior.extent else whole.word


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--items", type=int, nargs="+", default=[20, 60, 200, 1000])
    options, rows = parser.parse_args(), []
    for name, case in CASES.items():
        for by_logits in (True, False):
            rows.append([name, "logits" if by_logits else "written"])
            for items in options.items:
                random = np.random.default_rng(items)
                seen = Counter(outcome(case, items, random, by_logits=by_logits) for _ in range(options.trials))
                rows[-1].append(" / ".join(f"{100 * seen[word] / options.trials:.1f}" for word in _SHOWN))
    print("In percent of the trials: the verdict is taken away / the prior is named beside it / it is a plain `better`")
    print(tabulate(rows, ["case", "answers", *(f"{items:,} items" for items in options.items)]))


if __name__ == "__main__":
    main()
