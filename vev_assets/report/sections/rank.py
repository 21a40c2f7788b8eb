"""What `vev rank` prints: the tables first, and the answer last, where a terminal shows it."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import counted, list_names
from vev_assets.report.blocks import Block, Heading, Table, titled_list
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.schema import Ranking, Signal, Slope, Standings, Trend
from vev_assets.report.sections import recipes, summary, verdicts

_TREND_LEGEND = (
    "Change is that of a line fitted through the run, from its first checkpoint to its last, in percentage points. "
    "Its interval allows both for the items and for the jitter between checkpoints."
)
_SIGNAL_LEGEND = (
    "Signal is how far a smooth curve through a run ranges, and noise is how far a checkpoint typically lies from its "
    "neighbours, both in percentage points. A benchmark that only jitters says little about your training."
)


def page(standings: Standings) -> Iterator[Block]:
    ranking, trends = standings.ranking, standings.trends
    if ranking.standings:
        yield from (Heading("Ranking"), *_leaderboard(ranking))
    if fitted := [trend for trend in trends if any(slope.change is not None for slope in trend.slopes)]:
        yield from (Heading("Trends"), *trend_table(fitted))
    if standings.signals:
        yield from (Heading("Signal and noise"), *signal_table(standings.signals))
    for comparison in (comparison for comparison in standings.recipes if comparison.seeds):
        yield from (Heading(f"{comparison.checkpoint} against {comparison.against}"), *recipes.details(comparison))
    warnings = [*ranking.warnings, *verdicts.warning_lines(standings.recipes)]
    told = {text.partition(": ")[2] or text for text in warnings}  # A trend has the same ones, on fewer checkpoints.
    for trend in trends:
        warnings += [
            f"{trend.run}: {text}" for text in trend.warnings() if (text.partition(": ")[2] or text) not in told
        ]
    yield from titled_list("Before you trust it:", list(dict.fromkeys(warnings)))
    yield from (recipes.paragraph(comparison) for comparison in standings.recipes if comparison.seeds)
    yield from (" ".join(trend_sentences(trend)) for trend in trends)
    yield " ".join(best_sentences(ranking))


def best_sentences(ranking: Ranking) -> Iterator[str]:
    if not ranking.best or ranking.expected is None:
        yield f"There is no best checkpoint, since {ranking.reason}."
        return
    best, among = ranking.overall[0], counted(len(ranking.overall) + len(ranking.beaten), "checkpoint")
    yield f"{ranking.best} is the best of {among}, with a mean of {number(best.value, 'rate')}."
    if ranking.tied:
        yield f"{list_names(ranking.tied)} cannot be told from it."
    elif not ranking.unranked:
        yield "Every other is clearly worse."
    if ranking.unranked:
        yield f"There is no verdict on {list_names(list(ranking.unranked))}."
    expected = with_interval(ranking.expected, ranking.low, ranking.high, "rate")
    yield f"Without the optimism of having picked it, expect {expected}."
    yield from summary.about_early_stops(ranking)


def trend_sentences(trend: Trend) -> Iterator[str]:
    overall = trend.overall
    if overall.reason:
        yield f"{trend.run} has no trend, since {overall.reason}."
    else:
        going = "has no clear trend" if overall.verdict == "unclear" else f"is {overall.verdict}"
        yield f"{trend.run} {going}: {_change(overall)} percentage points over {len(trend.checkpoints)} checkpoints."
    for word in ("rising", "falling"):
        tasks = [slope.label for slope in trend.slopes[1:] if slope.verdict == word]
        if tasks and trend.slopes[2:] and word != overall.verdict:
            yield f"It is {word} on {' and '.join(tasks)}."
    if overall.is_past_peak:
        yield f"{trend.checkpoints[-1]} is clearly below the peak, {overall.peak}."


def trend_table(trends: Sequence[Trend]) -> Iterator[Block]:
    rows = [
        [trend.run, slope.label, "none" if slope.reason else slope.verdict, _change(slope), _peak(slope)]
        for trend in trends
        for slope in (*trend.slopes[1:], trend.overall)
    ]
    yield Table(["run", "benchmark", "trend", "change", "peak"], rows)
    for trend in trends:
        yield from (f"{trend.run} has no trend on {row.label}: {row.reason}." for row in trend.slopes[1:] if row.reason)
    yield _TREND_LEGEND


def signal_table(signals: Sequence[Signal]) -> Iterator[Block]:
    rows = [
        [row.label, row.verdict, number(row.signal, "rate"), number(row.noise, "rate"), _ratio(row)] for row in signals
    ]
    yield from (Table(["benchmark", "verdict", "signal", "noise", "ratio"], rows), _SIGNAL_LEGEND)


def _leaderboard(ranking: Ranking) -> Iterator[Block]:
    rows = [
        [str(row.rank), row.checkpoint, with_interval(row.value, row.low, row.high, "rate"), row.verdict or "none"]
        for row in ranking.overall
    ]
    yield Table(["rank", "checkpoint", "mean", "verdict"], rows)
    counts = {"flagged": ranking.flagged, "unscored": ranking.unscored}
    left_out = [counted(count, f"{why} item") for why, count in counts.items() if count]
    without = f", which leaves out {' and '.join(left_out)}" if left_out else ""
    yield f"The mean is in percent, on the {counted(ranking.overall[0].n, 'item')} that all have in common{without}."


def _change(slope: Slope) -> str:
    if slope.change is None or slope.reason:
        return ""
    return with_interval(slope.change, slope.low, slope.high, "rate", signed=True)


def _ratio(signal: Signal) -> str:
    return "" if signal.ratio is None else f"{signal.ratio:.1f}"


def _peak(slope: Slope) -> str:
    return (slope.peak or "") if slope.peak_step is None else f"step {slope.peak_step:,}"
