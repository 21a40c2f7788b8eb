"""Say which way each run is going, and which benchmarks move with training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vev_assets.checkpoints.lineage import Run
from vev_assets.core.names import counted, list_names
from vev_assets.pipeline.analysis.common_items import Column, Panel, Panels
from vev_assets.pipeline.analysis.family import judge_columns
from vev_assets.pipeline.analysis.ranking import left_out_doubts
from vev_assets.pipeline.plan import TaskKey
from vev_assets.report.schema import Doubt, Effect, Signal, Slope, Trend
from vev_assets.stats import trends
from vev_assets.stats.rows import Floats
from vev_assets.stats.selection import is_behind
from vev_assets.stats.verdict import ALPHA

_WORDS = {"better": "rising", "worse": "falling", "unclear": "unclear"}
_STRONG_RATIO = 3  # A benchmark whose signal is this many times its noise is not said to jitter only.


@dataclass(frozen=True)
class Movement:
    """This is how one benchmark moved in one run."""

    run: str
    task: TaskKey
    is_clear: bool
    signal: float
    noise: float


def fit_trend(panels: Panels, run: Run) -> tuple[Trend, list[Movement]]:
    lineage = run.lineage()
    panel = panels.of(lineage)
    known = [step for name in panel.names if (step := run.steps[name]) is not None]
    has_steps = len(known) == len(panel.names) and known == sorted(set(known))
    steps = np.array(known if has_steps else range(len(panel.names)), float)
    doubts = [*left_out_doubts(panel.left_out), *(panel.notes(0) if panel.members else ())]
    if others := [name for name in run.checkpoints if name not in lineage]:
        doubts.append(Doubt(Effect.NOTE, f"without {list_names(others)}, with no step or one that was reached again"))
    later = lineage[lineage.index(panel.names[-1]) + 1 :] if panel.names else []
    trend = Trend(run.name, panel.names, known if has_steps else None, [], doubts, later, panel.sample)
    slopes = {key: Slope(*key, reason=why) for key, why in panel.reasons.items()}
    slopes |= {column.key: _describe(panel, column, trend) for column in panel.all_columns}
    if len(steps) < trends.LEAST_CHECKPOINTS:
        why = f"it has {counted(len(steps), 'checkpoint')} to go by, and a trend needs {trends.LEAST_CHECKPOINTS}"
        return replace(trend, slopes=[replace(slope, reason=why) for slope in slopes.values()]), []
    judged = judge_columns(panel, trends.line_weights(steps), partial(trends.slope_contrast, steps=steps))
    for key, (outcome, reason, _) in judged.items():
        slope = replace(
            slopes[key], reason=reason, slope=outcome.difference / float(np.ptp(steps)), change=outcome.difference
        )
        tested = replace(slope, verdict=_WORDS[outcome.verdict], low=outcome.low, high=outcome.high, p=outcome.p)
        slopes[key] = slope if reason else tested
    trend = replace(trend, slopes=list(slopes.values()))
    return trend, list(_movements(run, panel, steps, slopes))


def _describe(panel: Panel, column: Column, trend: Trend) -> Slope:
    """Return a slope with its values and its peak, but no verdict yet."""
    scores, seed = column.scores, panel.results.plan.settings.run.seed
    peak, last = int(np.argmax(scores.values)), len(panel.members) - 1
    level = ALPHA / len(panel.columns) if column.task else ALPHA
    sides = np.eye(last + 1)
    has_fallen = peak != last and is_behind(scores.crediting(sides[last], sides[peak]), last, peak, seed, level)
    return Slope(
        *column.key,
        column.metric,
        peak=panel.names[peak],
        peak_step=trend.steps[peak] if trend.steps else None,
        is_past_peak=has_fallen,
        n=column.n,
        values=scores.values.tolist(),
    )


def _movements(run: Run, panel: Panel, steps: Floats, slopes: Mapping[TaskKey, Slope]) -> Iterator[Movement]:
    """Yield each benchmark's movement. One that rises and then falls has no slope, but moves all the same."""
    bends = {}
    if len(steps) >= trends.LEAST_FOR_A_BEND:
        bends = judge_columns(panel, trends.bend_weights(steps), partial(trends.bend_contrast, steps=steps))
    for column in (column for column in panel.columns if not slopes[column.key].reason):
        bend = bends.get(column.key)
        is_clear = slopes[column.key].verdict != "unclear" or bool(bend and bend.is_clear)
        if is_clear or not (bend and bend.reason):
            yield Movement(run.name, column.key, is_clear, *trends.signal_and_noise(column.scores.values, steps))


def pool_signals(movements: Sequence[Movement]) -> list[Signal]:
    """Return each benchmark's signal and noise, as root mean squares over the runs."""
    signals = []
    for key in dict.fromkeys(movement.task for movement in movements):
        moved = [movement for movement in movements if movement.task == key]
        signal, noise = map(float, np.sqrt(np.mean(np.square([(run.signal, run.noise) for run in moved]), axis=0)))
        is_strong = any(run.signal > _STRONG_RATIO * run.noise for run in moved)
        verdict = "moves" if any(run.is_clear for run in moved) else "unclear" if is_strong else "jitters"
        ratio = signal / noise if noise else None
        signals.append(Signal(*key, verdict, signal, noise, ratio, [run.run for run in moved]))
    return sorted(signals, key=lambda row: -(row.ratio or (np.inf if row.signal else 0)))
