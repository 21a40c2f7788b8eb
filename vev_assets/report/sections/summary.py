"""The first screen, in plain words: which checkpoint is best, how each run is going, and what the newest one did."""

from collections.abc import Iterator

from vev_assets.core.names import counted, list_names, listed
from vev_assets.report.blocks import Block, Bullets
from vev_assets.report.formatting import number
from vev_assets.report.schema import STOPPED_EARLY, Effect, Ranking, Report, Slope, Trend
from vev_assets.report.sections import recipes, verdicts
from vev_assets.stats.intervals import LEVEL

_DIRECTIONS = {"rising": "is rising", "falling": "is falling", "unclear": "has no clear trend"}


def section(report: Report) -> Iterator[Block]:
    yield " ".join([headline(report), *about_the_best(report)])
    if trends := report.standings.trends:
        yield Bullets([f"The run {trend.run} {direction(trend.overall)}. {about_a_run(trend)}" for trend in trends])
    if newest := report.on_the_newest:
        yield " ".join([f"The newest checkpoint is {newest[0].checkpoint}.", *place_of_the_newest(report)])
        yield Bullets(verdicts.lines(newest))
    yield from map(recipes.paragraph, report.standings.recipes)


def headline(report: Report) -> str:
    """Return the one sentence that says which checkpoint is best, or else what is known of the newest."""
    if not has_best(report):
        return verdicts.sentence(report)
    ranking = report.standings.ranking
    judged = sum(row.verdict is not None for row in ranking.overall) + len(ranking.beaten)
    among = f"the {judged:,} checkpoints that can be compared" if ranking.unranked else f"{judged:,} checkpoints"
    if not is_clear(ranking):
        return f"None of {among if ranking.unranked else f'the {among}'} is clearly the best."
    if ranking.tied:
        return f"{ranking.best} is the best of {among}, but {counted(len(ranking.tied), 'other')} may be as good."
    return f"{ranking.best} is the best of {among}."


def has_best(report: Report) -> bool:
    ranking = report.standings.ranking
    return bool(ranking.best) and sum(row.verdict is not None for row in ranking.overall) > 1


def is_clear(ranking: Ranking) -> bool:
    """Return whether any checkpoint is clearly below the best."""
    return bool(ranking.beaten) or any(row.verdict == "worse" for row in ranking.overall)


def about_the_best(report: Report) -> Iterator[str]:
    ranking = report.standings.ranking
    if not has_best(report):
        if ranking.reason and report.newest[1:]:
            yield f"No checkpoint is named the best, since {ranking.reason}."
        return
    means = {row.checkpoint: number(row.value, "rate") for row in ranking.overall}
    baseline = means.get(report.baseline) if report.baseline != ranking.best else None
    subject = "It" if is_clear(ranking) else ranking.best
    yield (
        f"{subject} has the highest {score_name(ranking)}, {means[ranking.best or '']}"
        + (f", against {baseline} for the baseline, {report.baseline}." if baseline else ".")
    )
    if ranking.tied:
        yield f"The tests cannot tell it from {list_names(ranking.tied)}."
    if ranking.expected is not None:
        interval = _interval(ranking.low, ranking.high)
        yield f"Allowing for the luck of picking the highest, expect {number(ranking.expected, 'rate')}{interval}."
    if ranking.unranked:
        yield f"{list_names(list(ranking.unranked))} could not be compared with it."
    yield from about_early_stops(ranking)


def about_early_stops(ranking: Ranking) -> Iterator[str]:
    if ranking.sample:
        can_go_on = ranking.sample.endswith(STOPPED_EARLY)
        remedy = "asks the rest" if can_go_on else "with the others' names ranks them on all items"
        yield f"The ranking is {ranking.sample}: `vev rank` {remedy}."
    if beaten := ranking.beaten:
        yield f"{list_names(beaten)} stopped early, and {'were' if beaten[1:] else 'was'} clearly behind by then."


def score_name(ranking: Ranking) -> str:
    """Return what the ranking is by, such as "mean over 5 benchmarks"."""
    first, *_ = overall = ranking.overall
    parts = [row for row in ranking.standings[len(overall) :] if row.checkpoint == first.checkpoint and row.weight]
    if len(parts) == 1:
        return f"{parts[0].metric} on {parts[0].label}"
    is_weighted = len({round(row.weight, 9) for row in parts}) > 1
    return f"{'weighted mean' if is_weighted else 'mean'} over {len(parts)} benchmarks"


def direction(slope: Slope) -> str:
    """Return how a run is going, as a predicate. A fall from the peak matters more than the line through the whole."""
    if slope.is_past_peak and slope.verdict != "falling":
        return "rose, but is past its peak" if slope.verdict == "rising" else "is past its peak"
    return "cannot be judged" if slope.reason else _DIRECTIONS[slope.verdict]


def about_a_run(trend: Trend) -> str:
    return " ".join(_run_sentences(trend))


def _run_sentences(trend: Trend) -> Iterator[str]:
    overall, by_task = trend.overall, trend.slopes[1:]
    if overall.reason:
        yield f"There is no trend, since {overall.reason}."
    if overall.peak and overall.values[1:]:
        first, peak, last = (number(value, "rate") for value in turning_points(overall))
        where = overall.peak if overall.peak_step is None else f"step {overall.peak_step:,}"
        if overall.peak == trend.checkpoints[-1]:
            yield f"It went from {first} to {last}, its highest so far."
        elif overall.peak == trend.checkpoints[0]:
            yield f"It went from {first}, its highest, to {last}."
        else:
            yield f"It went from {first} up to {peak} at {where}, and is now at {last}."
        if trend.sample:
            yield f"That is {trend.sample}."
        if trend.later:
            yield f"That is only up to {trend.checkpoints[-1]}: {list_names(trend.later)} could not be compared."
    for word in ("falling", "rising") if by_task[1:] else ():
        if word != overall.verdict and (tasks := [slope.label for slope in by_task if slope.verdict == word]):
            yield f"It is {word} on {listed(tasks)}."


def turning_points(slope: Slope) -> tuple[float, float, float]:
    """Return a run's first value, its highest and its last."""
    return slope.values[0], max(slope.values), slope.values[-1]


def about_the_newest(report: Report) -> str:
    """Return the newest checkpoint's verdicts in one sentence, which names the others only by their roles."""
    by_predicate, comparisons = dict[tuple[str, str], list[str]](), report.on_the_newest
    for pair in comparisons:
        word, worse_on = pair.overall.verdict, pair.tasks_that_are("worse")
        exception = f" (but worse on {worse_on})" if worse_on and word != "worse" else ""
        exception = verdicts.caveat(pair.overall) + exception
        role = "the baseline" if pair.is_baseline else "the one before" if pair.is_previous else "the best before it"
        by_predicate.setdefault((verdicts.WORDS[word], exception), []).append(role)
    clauses = [f"{words} {listed(roles)}{exception}" for (words, exception), roles in by_predicate.items()]
    clauses.sort(key=lambda clause: "worse" not in clause)
    return f"The newest, {comparisons[0].checkpoint}, {', and '.join(clauses)}."


def place_of_the_newest(report: Report) -> Iterator[str]:
    ranking, name = report.standings.ranking, report.on_the_newest[0].checkpoint
    if has_best(report) and (row := next((row for row in ranking.overall if row.checkpoint == name), None)):
        place = f"It is number {row.rank:,} of {len(ranking.overall) + len(ranking.beaten):,}"
        clauses = {"tied": ", and cannot be told from the best", "worse": ", and is clearly below the best"}
        yield f"{place}{clauses.get(row.verdict or '', '')}."
    elif name in ranking.beaten:
        yield "It is clearly below the best."


def warnings(report: Report) -> list[str]:
    """Return what bears on the ranking, the trends and the recipes."""
    standings = report.standings
    subjects = [("The ranking", standings.ranking.doubts)] if report.newest[1:] else []
    subjects += [(f"The trend of {trend.run}", trend.doubts) for trend in standings.trends]
    texts, notes = list[str](), dict[str, str]()
    for subject, doubts in subjects:
        for doubt in sorted(doubts, key=lambda doubt: doubt.effect.value):
            if doubt.effect is not Effect.NOTE:
                texts.append(doubt.text)
            else:  # A note is only a clause. One on the ranking goes for the runs in it too.
                notes.setdefault(doubt.text, f"{subject}: {doubt.text}.")
    return list(dict.fromkeys([*texts, *verdicts.warning_lines(standings.recipes), *notes.values()]))


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    return f" ({LEVEL:.0%} interval: {number(low, 'rate')} to {number(high, 'rate')})"
