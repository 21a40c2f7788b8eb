"""How many items a quick comparison asks, and how often it agrees with the full run, on real models' recorded scores.

It reads `series/` in the folder that VEV_REFERENCE_DATA names. Each pair gets its own order of the items, and is judged
in both directions.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vev_assets_tests.support.looks import Replay

_MARGIN = 0.02
_NEAR = 0.01
_PLAIN_FALL = 0.1
_BASE = "SmolVLM2_2B"
_LEAST_FLIPS = 0.03  # An item that never flipped is still asked, as if it did so this often.

Scores = Any  # an array of (benchmarks, items, models)


def outcomes(
    replay: Replay, about: dict[str, Any], margins: Sequence[float] = (0, _MARGIN)
) -> Iterator[dict[str, Any]]:
    falls = (replay.sides[0] - replay.sides[1]).mean(axis=1)
    for sign in (1, -1):
        full = replay.full(sign)
        for margin in margins:
            quick = replay.quick(sign, margin)
            yield about | {
                "margin": margin,
                "share": quick.share,
                "same": quick.overall.verdict == full.overall.verdict,
                "opposite": {quick.overall.verdict, full.overall.verdict} == {"better", "worse"},
                "is_clear": quick.overall.verdict != "unclear",
                "covers": quick.overall.low <= full.overall.difference <= quick.overall.high,
                "trips": quick.is_any_worse,
                "full_trips": full.is_any_worse,
                "has_fallen": bool((sign * falls).max() >= _PLAIN_FALL),
            }


def describe(title: str, rows: pl.DataFrame) -> None:
    for (margin,), part in rows.group_by("margin", maintain_order=True):
        share, same, opposite = part.select(pl.mean("share", "same"), pl.sum("opposite")).row(0)
        label = f"{title} ({len(part) // 2}){f', margin {100 * margin:g}' if margin else ''}"
        print(
            f"{label}: {share:.1%} of the items, the same verdict on {same:.1%}, the opposite on {opposite}", flush=True
        )


def all_pairs(scores: Scores, names: Sequence[str]) -> None:
    rows, nulls = list[dict[str, Any]](), list[dict[str, Any]]()
    for seed, (first, second) in enumerate(combinations(range(len(names)), 2)):
        old, new = scores[..., first], scores[..., second]
        about = {
            "one_base": _BASE in names[first] and _BASE in names[second],
            "near": abs(old.mean() - new.mean()) < _NEAR,
        }
        rows += outcomes(Replay(old, new, seed), about)
        swapped = np.random.default_rng([seed, 1]).random(old.shape) < 0.5  # This makes the two equal.
        equal = Replay(np.where(swapped, new, old), np.where(swapped, old, new), seed)
        nulls += outcomes(equal, {"full_is_clear": equal.full().overall.verdict != "unclear"}, [0])
    table = pl.DataFrame(rows)
    describe("All pairs", table)
    describe("Of one base model", table.filter("one_base"))
    describe("Under a point apart", table.filter("near"))
    table = table.filter(margin=0)
    print(f"The interval holds the full run's difference on {table.filter(pl.col('share') < 1)['covers'].mean():.1%}")
    for title, column in (("a benchmark fell by 10 points", "has_fallen"), ("the full run trips it", "full_trips")):
        print(f"Where {title}, the gate trips on {(part := table.filter(column))['trips'].mean():.1%} of {len(part)}")
    quick, full = pl.DataFrame(nulls).select(pl.mean("is_clear", "full_is_clear")).row(0)
    print(f"Made equal, they get a verdict on {quick:.1%}, and in a full run on {full:.1%}", flush=True)


def flipped_first(title: str, cases: Iterable[tuple[Scores, Scores, Scores]], orders: int) -> None:
    """Compare the usual order with one that favours the items on which the earlier checkpoints disagree."""
    rows = list[dict[str, Any]]()
    for number, (old, new, earlier) in enumerate(cases):
        for seed in range(number * orders, (number + 1) * orders):
            for priority in (None, np.sqrt(2 * earlier.var(axis=2) + _LEAST_FLIPS)):
                rows += outcomes(Replay(old, new, seed, priority), {"is_usual": priority is None}, [0])
    usual, flipped = (pl.DataFrame(rows).filter(is_usual=is_usual) for is_usual in (True, False))
    describe(f"{title}, in the usual order", usual)
    describe(f"{title}, flipped items first", flipped)
    print(f"That saves {1 - flipped['share'].to_numpy().mean() / usual['share'].to_numpy().mean():.0%}", flush=True)


def main() -> None:
    folder = Path(os.environ["VEV_REFERENCE_DATA"], "series")
    models = pl.read_csv(folder / "models.csv.gz", infer_schema=False, glob=False)
    names = models.columns[2:]
    scores = np.stack([part.select(names).cast(pl.Float64).to_numpy() for part in models.partition_by("benchmark")])
    all_pairs(scores, names)
    family = scores[..., [index for index, name in enumerate(names) if _BASE in name]]
    pairs = ((family[..., i], family[..., j], family[..., :j]) for i, j in combinations(range(family.shape[2]), 2))
    flipped_first("Near neighbours", (case for case in pairs if abs(case[0].mean() - case[1].mean()) < _NEAR), 3)
    steps = pl.read_csv(folder / "training-runs.csv.gz", glob=False).sort("benchmark", "id", "step")
    runs = [
        run["correct"].cast(pl.Float64).to_numpy().reshape(run["benchmark"].n_unique(), -1, run["step"].n_unique())
        for run in steps.partition_by("run")
    ]
    later = ((run[..., j - 1], run[..., j], run[..., :j]) for run in runs for j in range(2, run.shape[2]))
    flipped_first("Successive steps", later, 20)


if __name__ == "__main__":
    main()
