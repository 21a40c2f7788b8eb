"""How often the answer prior is named as a cause, in seeded simulations of models whose behaviour is known.

python -m perf.priors [--trials 400] [--home HOME]

A model's logits are its skill on the gold, its liking for the first label, and noise that two models partly share.
With a home, the models are its checkpoints instead, on draws of a multiple-choice benchmark whose gold is 70% A.
"""

import argparse
import string
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from tabulate import tabulate

from vev_assets.pipeline.analysis.causes import suspected_prior, why_void
from vev_assets.pipeline.analysis.controls import SKEW, Measured, is_untold
from vev_assets.report.diagnostics import Cause
from vev_assets.stats.controls import Change, split_by_prior
from vev_assets.stats.priors import NONE, Answers, choose_without_prior
from vev_assets.stats.rows import Floats

Trial = Callable[[int, np.random.Generator], str]  # It is given the number of items.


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
    "real loss, even gold": Case((4,), 0, (1.5, 0), (1, 0)),
    "leans to A and loses, even gold": Case((4,), 0, (2, 0), (2, 2.5)),
    "leans to A, 80% A": Case((4,), 0.73, (1, 0), (1, 1)),
    "leans to A, 50% A": Case((4,), 0.33, (0.5, 0), (0.5, 1.5)),
    "leans to Yes, 90% Yes": Case((2,), 0.8, (1, 0), (1, 1.2)),
    "leans to A, 2 to 5 options": Case((2, 3, 4, 5), 0.6, (1, 0), (1, 1.2)),
    "always A, 80% A": Case((4,), 0.73, (1, 0), (1, 20)),
}
_SHOWN = ("void", "named", "doubted", "better")


def simulated(case: Case, by_logits: bool, items: int, random: np.random.Generator) -> str:
    group = np.arange(items) % len(case.options)
    options, width = np.array(case.options)[group], max(case.options)
    gold = np.where(random.random(items) < case.skew, 0, random.integers(options))
    shared, sides = random.normal(size=(items, width)), list[Answers]()
    for skill, liking in (case.first, case.second):
        logits: Floats = 0.9 * shared + 0.436 * random.normal(size=shared.shape) + skill * np.eye(width)[gold]
        logits[:, 0] += liking
        chosen, debiased = np.zeros((2, items), np.intp)
        for index, count in enumerate(case.options):
            rows = logits[group == index, :count]
            chosen[group == index] = rows.argmax(axis=1)
            debiased[group == index] = choose_without_prior(rows, gold[group == index])
        sides += [Answers(gold, labels, group, options) for labels in (chosen, debiased if by_logits else chosen)]
    return outcome(*sides)


def replayed(first: pl.DataFrame, second: pl.DataFrame, to_a: float, items: int, random: np.random.Generator) -> str:
    """Draw items, mostly of the gold A, and turn the share `to_a` of the second side's answers into A."""
    is_a, many = (first["gold"] == 0).to_numpy(), round(0.7 * items)
    rows = np.concatenate(
        [random.permutation(np.flatnonzero(part))[:n] for part, n in ((is_a, many), (~is_a, items - many))]
    )
    gold, options, before = first.select("gold", "options", "chosen").to_numpy()[rows].T
    after = np.where(random.random(len(rows)) < to_a, 0, second["chosen"].to_numpy()[rows])
    old, new = (Answers(gold, chosen, options, options) for chosen in (before, after))
    return outcome(old, old, new, new)


def outcome(old: Answers, old_debiased: Answers, new: Answers, new_debiased: Answers) -> str:
    """Return `void` if the prior takes the verdict away, `named` or `doubted` for a note, and else the verdict."""
    before, after = ((side.chosen == side.gold).astype(np.float64) for side in (old, new))
    cluster = np.arange(len(before)).astype(str)
    whole, skew = Change.of(after - before, cluster), split_by_prior(old, new, before, after, cluster)
    prior = split_by_prior(old_debiased, new_debiased, before, after, cluster)
    splits = {SKEW: skew, Cause.PRIOR: prior} if skew and prior else {}
    word, found = whole.word(), Measured("accuracy", whole, splits, is_untold=is_untold(new))
    if why_void(word, found):
        return "void"
    if word != "unclear" and prior and prior.extent:
        return "named"
    return "doubted" if suspected_prior(word, found) else word


def replays(home: Path) -> Iterator[tuple[str, Trial]]:
    place = {letter: index for index, letter in enumerate(string.ascii_uppercase)}
    lines = pl.read_ndjson(home / "reports/predictions.jsonl", infer_schema_length=None).filter(kind="choice")
    lines = lines.with_columns(
        gold=pl.col("answer").replace_strict(place, default=NONE),
        chosen=pl.col("extracted").replace_strict(place, default=NONE),
        options=pl.col("candidates").list.len().cast(pl.Int64),
    )
    for (benchmark,), rows in lines.filter(pl.col("gold") != NONE).group_by("benchmark", maintain_order=True):
        sides = sorted(rows.partition_by("checkpoint"), key=lambda side: side["value"].sum())
        for first, second in combinations(sides, 2):
            names = f"{first['checkpoint'][0]} to {second['checkpoint'][0]}"
            yield f"{benchmark}: {names}", partial(replayed, first, second, 0)
        yield f"{benchmark}: half of the weakest's answers become A", partial(replayed, sides[0], sides[0], 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--items", type=int, nargs="+", default=[20, 60, 200, 1000])
    parser.add_argument("--home", type=Path)
    options, rows = parser.parse_args(), []
    simulations = (
        (f"{name}, {'by logits' if by_logits else 'written'}", partial(simulated, case, by_logits))
        for name, case in CASES.items()
        for by_logits in (True, False)
    )
    for name, trial in replays(options.home) if options.home else simulations:
        rows.append([name])
        for items in options.items:
            random = np.random.default_rng(items)
            seen = Counter(trial(items, random) for _ in range(options.trials))
            rows[-1].append(" / ".join(f"{100 * seen[word] / options.trials:.1f}" for word in _SHOWN))
    print("In percent of the trials: no verdict / the prior is named / it is suspected / a plain `better`")
    print(tabulate(rows, ["case", *(f"{items:,} items" for items in options.items)]))


if __name__ == "__main__":
    main()
