"""The leaderboard: a row for each checkpoint, on the items that all of them have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vev_assets.core.names import counted
from vev_assets.report.blocks import Block, Heading, Table
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.schema import Report, Standing
from vev_assets.report.sections import summary

EXPECTED = "the best, less its luck"
_AGAINST_THE_BEST = {
    "best": "best",
    "tied": "tied with the best",
    "worse": "below the best",
    "beaten": "below the best, and stopped early",
}


@dataclass(frozen=True)
class Entry:
    checkpoint: str
    roles: Sequence[str]  # baseline and newest
    overall: Standing | None  # None for a checkpoint that is not ranked
    by_task: Mapping[str, Standing]
    is_beaten: bool

    @property
    def verdict(self) -> str | None:
        return self.overall.verdict if self.overall else "beaten" if self.is_beaten else None

    @property
    def is_always_shown(self) -> bool:
        return bool(self.roles) or self.verdict == "best"


@dataclass(frozen=True)
class Leaderboard:
    entries: Sequence[Entry]  # from the highest
    tasks: Sequence[Standing]  # the highest on each benchmark
    total: int  # of the checkpoints, of which `entries` may be only some
    caption: str


def leaderboard(report: Report, most: int) -> Leaderboard | None:
    """Return the first `most` checkpoints, and also the baseline, the best and the newest. One alone has none."""
    ranking = report.standings.ranking
    if not (ranking.overall and report.newest[1:]):
        return None
    overall, by_checkpoint = {row.checkpoint: row for row in ranking.overall}, dict[str, dict[str, Standing]]()
    highest = dict[str, Standing]()
    for row in ranking.standings[len(overall) :]:
        by_checkpoint.setdefault(row.checkpoint, {})[row.label] = row
        highest.setdefault(row.label, row)
    roles = {"baseline": report.baseline, "newest": next((pair.checkpoint for pair in report.on_the_newest), None)}
    entries = [
        Entry(
            name,
            [role for role in roles if roles[role] == name],
            overall.get(name),
            by_checkpoint.get(name, {}),
            name in ranking.beaten,
        )
        for name in dict.fromkeys([*overall, *report.newest])
    ]
    shown = [entry for place, entry in enumerate(entries) if place < most or entry.is_always_shown]
    return Leaderboard(shown, list(highest.values()), len(entries), _caption(report))


def section(report: Report, most: int) -> Iterator[Block]:
    if not (board := leaderboard(report, most)):
        return
    tasks = [row.label for row in board.tasks] if board.tasks[1:] else []
    rows = [
        [
            str(entry.overall.rank) if entry.overall else "",
            entry.checkpoint + (f" ({', '.join(entry.roles)})" if entry.roles else ""),
            with_interval(row.value, row.low, row.high, "rate") if (row := entry.overall) else "",
            _AGAINST_THE_BEST.get(entry.verdict or "", "no verdict"),
            *(number(entry.by_task[task].value, "rate") if task in entry.by_task else "" for task in tasks),
        ]
        for entry in board.entries
    ]
    some = (
        f" These are {len(rows)} of {board.total:,} checkpoints: `vev rank` has all." if len(rows) < board.total else ""
    )
    if (ranking := report.standings.ranking).expected is not None:
        rows.append(
            ["", EXPECTED, with_interval(ranking.expected, ranking.low, ranking.high, "rate"), "", *("" for _ in tasks)]
        )
    yield Heading("Leaderboard")
    yield board.caption + some
    yield Table(["rank", "checkpoint", "mean" if tasks else board.tasks[0].metric, "verdict", *tasks], rows)


def _caption(report: Report) -> str:
    ranking = report.standings.ranking
    sentences = [
        f"Checkpoints are ranked by their {summary.score_name(ranking)}, in percent, on the "
        f"{counted(ranking.overall[0].n, 'item')} that all of them have in common."
    ]
    counts = {"in the training data of one of them": ranking.flagged, "not scored for all": ranking.unscored}
    if left_out := [f"{counted(count, 'item')} {why}" for why, count in counts.items() if count]:
        sentences.append(f"That leaves out {' and '.join(left_out)}.")
    sentences += summary.about_early_stops(ranking)
    if ranking.tied:
        sentences.append("Tied means that the tests cannot tell it from the best, allowing for the number compared.")
    return " ".join(sentences)
