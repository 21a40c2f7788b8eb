"""What a report holds. The field names here are those of report.json."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import IntEnum, auto
from functools import cached_property
from types import UnionType
from typing import Any, get_args, get_type_hints

import polars as pl

from vev_assets.core.errors import Failure
from vev_assets.core.names import listed, n_of, task_label
from vev_assets.core.work import Work
from vev_assets.report.diagnostics import AnswerShares, Control, Diagnosis

FORMAT = 2
WEIGHTED = "with weights"  # how the note on a weighted mean begins
STOPPED_EARLY = "stopped early"  # how the note on a figure of a quick run begins
UNCHECKED = "contamination not checked"


def stopped_note(items: int, total: int) -> str:
    return f"{STOPPED_EARLY}, on {n_of(items, total)} items"


@dataclass(frozen=True)
class Result:
    benchmark: str
    suite: str | None
    checkpoint: str
    subset: str
    metric: str
    unit: str
    n: int  # items in this figure
    value: float
    low: float | None
    high: float | None
    clusters: int
    items: int  # in the run of this benchmark
    total: int  # in a full run of it
    unscored: int  # of `items`; any makes the figure incomplete
    note: str | None
    judge: str | None  # the model that graded it, or some of it

    @property
    def is_stopped(self) -> bool:
        """Tell whether it is on fewer items than other checkpoints' figures, since a quick run stopped early."""
        return STOPPED_EARLY in (self.note or "")


@dataclass(frozen=True)
class Difference(Result):
    """Its value is the checkpoint's minus the baseline's."""

    baseline: str


@dataclass(frozen=True)
class Slice(Result):
    tag: str
    slice: str


@dataclass
class Estimates:
    results: list[Result] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    benchmark: str  # or "overall"
    suite: str | None
    metric: str | None = None
    unit: str | None = None
    verdict: str | None = None  # better, worse or unclear; with none, see `reason`
    reason: str | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None  # a benchmark's is after Holm's correction
    detectable: float | None = None
    n: int | None = None
    fixed: int | None = None
    broken: int | None = None
    before: float | None = None  # the figure of `against` on these items; the checkpoint's is `difference` more
    flagged: int = 0  # items left out as flagged for either checkpoint
    unscored: int = 0  # items left out as not scored for both
    notes: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # of the unread replies that took the verdict away
    explained_by: list[str] = field(default_factory=list)  # the causes that `reason` or `notes` name: prior, blind
    may_be_prior: bool = False  # A gain is mostly gone without the prior, but on too few items to name it the cause.
    probability_change: float | None = None  # in the mean probability of the right answer, where both sides have one
    probability_low: float | None = None
    probability_high: float | None = None
    items: int | None = None  # that both were asked
    total: int | None = None  # in a full run
    stopped: str | None = None  # why a quick run need not ask the rest: decided, within_margin or futile
    margin: float | None = None  # that the overall difference is shown to be within

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)


class Effect(IntEnum):
    REFUSAL = auto()  # It takes the verdict away.
    OBSTACLE = auto()  # The verdict stands with it, but no gate passes.
    WARNING = auto()
    NOTE = auto()  # It says what else differs between the two checkpoints, in the verdict's own line.


@dataclass(frozen=True)
class Doubt:
    """A doubt is a fact that bears on how far a comparison can be trusted."""

    effect: Effect
    text: str
    task: str | None = None  # the label of the only one that it bears on


@dataclass(frozen=True)
class SeedScore:
    """Holds a recipe's mean over its seeds, on one benchmark or overall, on the items that all seeds have in common."""

    group: str
    benchmark: str  # or "overall"
    suite: str | None
    metric: str
    checkpoints: list[str]  # one for each seed: the last of its run
    values: list[float]  # of each of them
    mean: float
    spread: float | None  # the standard deviation between the seeds; None for one seed
    n: int


@dataclass(frozen=True)
class Comparison:
    """A comparison judges one checkpoint against another. If it has `seeds`, its two sides are recipes instead."""

    checkpoint: str
    against: str
    is_previous: bool
    is_baseline: bool
    verdicts: Sequence[Verdict]  # the overall one first
    circumstances: Sequence[Doubt] = ()  # the doubts that the verdicts do not hold themselves
    is_best_before: bool = False  # `against` has the highest mean of those before the checkpoint in its run.
    seeds: Sequence[SeedScore] = ()  # of both recipes
    controls: Sequence[Control] = ()  # only of a comparison that is shown
    answers: Sequence[AnswerShares] = ()  # of both sides, likewise

    @property
    def overall(self) -> Verdict:
        return self.verdicts[0]

    @property
    def sides(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SIDES}

    def tasks_that_are(self, word: str) -> str:
        """Return the labels of the tasks that have this verdict, as a list in words."""
        return listed([verdict.label for verdict in self.verdicts[1:] if verdict.verdict == word])

    def doubts(self, verdict: Verdict | None = None) -> list[Doubt]:
        """Return all that bears on one of its verdicts; by default, on the overall one."""
        verdict = verdict or self.overall
        return [
            *([Doubt(Effect.REFUSAL, f"There is no verdict, since {verdict.reason}.")] if verdict.reason else []),
            *(doubt for doubt in self.circumstances if verdict is self.overall or doubt.task in (None, verdict.label)),
            *(Doubt(Effect.NOTE, note) for note in verdict.notes),
        ]

    def texts(self, *effects: Effect, verdict: Verdict | None = None) -> list[str]:
        """Return the doubts that have these effects, in the order of the effects."""
        doubts = self.doubts(verdict)
        return list(dict.fromkeys(doubt.text for effect in effects for doubt in doubts if doubt.effect is effect))

    def row(self, verdict: Verdict) -> dict[str, Any]:
        return vars(verdict) | {"warnings": self.texts(Effect.OBSTACLE, Effect.WARNING, Effect.NOTE, verdict=verdict)}

    def to_json(self) -> dict[str, Any]:
        overall = {name: value for name, value in self.row(self.overall).items() if name not in ("benchmark", "suite")}
        seeds = {"seeds": list(map(vars, self.seeds))} if self.seeds else {}
        by_task = list(map(self.row, self.verdicts[1:]))
        shown = {name: list(map(vars, getattr(self, name))) for name in ("controls", "answers")}
        return {"format": FORMAT, **self.sides, **overall, "benchmarks": by_task, **seeds, **shown}


@dataclass(frozen=True)
class Standing:
    """Holds a checkpoint's rate on the items that all ranked checkpoints have in common, or the mean of its rates."""

    checkpoint: str
    run: str | None
    step: int | None
    benchmark: str  # or "overall", for the weighted mean
    suite: str | None
    metric: str
    weight: float  # its share of the mean
    n: int
    value: float
    low: float | None
    high: float | None
    rank: int  # from 1; equal values share one
    verdict: str | None = None  # best, tied or worse, and only overall; with none there, see `reason`
    reason: str | None = None

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)


@dataclass(frozen=True)
class Ranking:
    """A ranking names the best checkpoint. Whatever shows `best` must show `warnings` too."""

    best: str | None = None  # with none, see `reason`
    reason: str | None = None  # a clause that follows "since"
    tied: list[str] = field(default_factory=list)  # the others that cannot be told from the best, from the highest
    unranked: dict[str, str] = field(default_factory=dict)  # why each of the rest has no verdict against the best
    expected: float | None = None  # the best's mean, less the optimism of having picked it
    low: float | None = None  # of `expected`
    high: float | None = None
    flagged: int = 0  # items left out as flagged for any of the checkpoints
    unscored: int = 0  # items left out as not scored for all
    sample: str | None = None  # a clause on how few items it is on, if a checkpoint stopped early
    beaten: list[str] = field(default_factory=list)  # those that stopped early, and are clearly behind on their items
    standings: list[Standing] = field(default_factory=list)  # the overall ones first, each benchmark's from the highest
    doubts: Sequence[Doubt] = ()

    @property
    def overall(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.benchmark == "overall"]

    @property
    def warnings(self) -> list[str]:
        return _by_effect(self.doubts)

    def row(self, standing: Standing) -> dict[str, Any]:
        """Return a row of the table `ranking`. The best's overall row also has `expected` and the warnings."""
        is_best = standing.verdict == "best"
        return vars(standing) | {"expected": self.expected, "warnings": self.warnings} if is_best else vars(standing)

    def to_json(self) -> dict[str, Any]:
        """Return all but the standings."""
        plain = {name: value for name, value in vars(self).items() if name not in ("standings", "doubts")}
        return plain | {"warnings": self.warnings}


@dataclass(frozen=True)
class Slope:
    """Says which way a run is going, on one benchmark or overall, on the items that its checkpoints have in common."""

    benchmark: str  # or "overall"
    suite: str | None
    metric: str | None = None
    verdict: str = "unclear"  # or rising, or falling
    reason: str | None = None  # why it could not be judged, as a clause that follows "since"
    slope: float | None = None  # of the fitted line, for each step
    change: float | None = None  # of the fitted line, from the first checkpoint to the last
    low: float | None = None  # of `change`
    high: float | None = None
    p: float | None = None  # a benchmark's is after Holm's correction
    peak: str | None = None  # the checkpoint with the highest value
    peak_step: int | None = None
    is_past_peak: bool = False  # The last checkpoint is clearly below the peak.
    n: int | None = None
    values: list[float] = field(default_factory=list)  # at each of the trend's checkpoints

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)


@dataclass(frozen=True)
class Trend:
    """A trend says how one run is going. Whatever shows a slope's verdict must show its `warnings` too."""

    run: str
    checkpoints: list[str]  # those that the line is fitted to, from the first
    steps: list[int] | None  # theirs; with none, each checkpoint counts as one step
    slopes: list[Slope]  # the overall one first
    doubts: Sequence[Doubt] = ()
    later: Sequence[str] = ()  # the saves after the last of `checkpoints`, which cannot be compared with them
    sample: str | None = None  # a clause on how few items it is on, if a checkpoint stopped early

    @property
    def overall(self) -> Slope:
        return self.slopes[0]

    def warnings(self, slope: Slope | None = None) -> list[str]:
        """Return all that bears on one of its slopes; by default, on the overall one."""
        is_overall = slope is None or slope is self.overall
        return _by_effect([doubt for doubt in self.doubts if is_overall or doubt.task in (None, slope and slope.label)])

    def row(self, slope: Slope) -> dict[str, Any]:
        about = {"run": self.run, "checkpoints": self.checkpoints, "steps": self.steps}
        return about | vars(slope) | {"warnings": self.warnings(slope)}

    def to_json(self) -> dict[str, Any]:
        overall = {name: value for name, value in self.row(self.overall).items() if name not in ("benchmark", "suite")}
        return overall | {"benchmarks": [vars(slope) | {"warnings": self.warnings(slope)} for slope in self.slopes[1:]]}


@dataclass(frozen=True)
class Signal:
    """Says whether a benchmark moves with training, over all runs that have a trend on it."""

    benchmark: str
    suite: str | None
    verdict: str  # moves, jitters or unclear
    signal: float  # how far a smooth curve through a run's checkpoints ranges
    noise: float  # the standard deviation of a checkpoint about its neighbours
    ratio: float | None  # None where there is no noise
    runs: list[str]

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)


@dataclass(frozen=True)
class Standings:
    """Holds what is said of many checkpoints at once. Every figure in it is a rate."""

    ranking: Ranking = field(default_factory=Ranking)
    trends: list[Trend] = field(default_factory=list)  # one for each run
    signals: list[Signal] = field(default_factory=list)  # from the highest ratio
    groups: dict[str, list[str]] = field(default_factory=dict)  # by `group`: a checkpoint for each of its seeds
    seeds: list[SeedScore] = field(default_factory=list)  # of each group, overall first
    recipes: list[Comparison] = field(default_factory=list)  # each group against the baseline's, or else the first

    @cached_property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "ranking": list(map(self.ranking.row, self.ranking.standings)),
            "trends": [trend.row(slope) for trend in self.trends for slope in trend.slopes],
            "signals": list(map(vars, self.signals)),
            "seeds": list(map(vars, self.seeds)),
            "recipes": _verdict_rows(self.recipes),
        }

    def to_json(self) -> dict[str, Any]:
        """Return what `vev rank --json` prints."""
        trends, recipes = [trend.to_json() for trend in self.trends], [pair.to_json() for pair in self.recipes]
        return {"format": FORMAT, **self.ranking.to_json(), **self.tables, "trends": trends, "recipes": recipes}


def _verdict_rows(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    return [pair.sides | pair.row(verdict) for pair in comparisons for verdict in pair.verdicts]


def _by_effect(doubts: Sequence[Doubt]) -> list[str]:
    """Return the texts of the doubts, from the gravest."""
    return list(dict.fromkeys(doubt.text for doubt in sorted(doubts, key=lambda doubt: doubt.effect)))


@dataclass(frozen=True)
class Overlap:
    """Counts the items that overlap a checkpoint's training data. A count is null if no corpus was searched."""

    benchmark: str
    suite: str | None
    checkpoint: str
    checked: bool  # against all that it was trained on
    declared: bool
    overlap: bool  # found or declared: the figures get an asterisk
    flagged: int | None = None  # by the rule that defines `clean` here
    copies: int | None = None  # verified, and so also the identical
    identical: int | None = None
    same_question: int | None = None  # of the copies; null if the corpora ask nothing of any
    unverified: int | None = None
    sev_confirmed: int | None = None  # of the flagged, where the Sev rule defines them: those that are copies
    sev_missed: int | None = None  # copies that the Sev rule leaves in `clean`


@dataclass(frozen=True)
class HeldOut:
    """Holds a group's accuracy on a domain that its checkpoints were not trained on, or the mean over domains."""

    benchmark: str
    suite: str | None
    group: str | None
    domain: str  # or "mean"
    checkpoints: str
    n: int
    value: float
    low: float | None
    high: float | None
    note: str | None


def _schema(row_type: Any) -> pl.Schema:
    hints = get_type_hints(row_type)
    types = {name: get_args(hint)[0] if isinstance(hint, UnionType) else hint for name, hint in hints.items()}
    return pl.DataFrame(schema=types).schema


ESTIMATE_TABLES: dict[str, type[Result]] = {"results": Result, "differences": Difference, "slices": Slice}
_SIDES = {
    **dict.fromkeys(("checkpoint", "against"), pl.String()),
    **dict.fromkeys(("is_previous", "is_baseline", "is_best_before"), pl.Boolean()),
}
_OF_A_RUN = {"run": pl.String(), "checkpoints": pl.List(pl.String), "steps": pl.List(pl.Int64)}
_VERDICTS = pl.Schema({**_SIDES, **_schema(Verdict), "warnings": pl.List(pl.String)})
REPORT_SCHEMAS = {name: _schema(row_type) for name, row_type in ESTIMATE_TABLES.items()} | {
    "verdicts": _VERDICTS,
    "controls": pl.Schema({**_SIDES, **_schema(Control)}),
    "answers": _schema(AnswerShares),
    "contamination": _schema(Overlap),
    "held_out": _schema(HeldOut),
    "diagnoses": _schema(Diagnosis),
    "ranking": pl.Schema({**_schema(Standing), "expected": pl.Float64(), "warnings": pl.List(pl.String)}),
    "trends": pl.Schema({**_OF_A_RUN, **_schema(Slope), "warnings": pl.List(pl.String)}),
    "signals": _schema(Signal),
    "seeds": _schema(SeedScore),
    "recipes": _VERDICTS,
}


@dataclass(frozen=True)
class Report:
    baseline: str
    newest: list[str]  # the checkpoints that have results, from the newest
    judged: list[str]  # those of them that a gate judges: the newest of each watched run
    unjudged: list[str]  # saves later than those, which are unfinished, broken or gone
    obstacles: list[str]  # what keeps a gate from judging a run at all
    estimates: Estimates
    comparisons: list[Comparison]
    overlaps: list[Overlap]
    held_out: list[HeldOut]
    router_statistics: list[dict[str, Any]]  # by benchmark, checkpoint and layer; of the baseline and the newest
    work: Work
    notices: list[str]
    warnings: list[str]
    failures: list[Failure]
    benchmarks: list[dict[str, Any]]  # each one's source, size and drops
    suites: list[dict[str, Any]]  # those with a table of their own
    runs: list[dict[str, Any]]  # by benchmark and checkpoint: fingerprint, cues, share, image tokens
    method: dict[str, Any]
    standings: Standings = field(default_factory=Standings)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    answers: list[AnswerShares] = field(default_factory=list)

    @cached_property
    def verdict_rows(self) -> list[dict[str, Any]]:
        return _verdict_rows(self.comparisons)

    @property
    def control_rows(self) -> list[dict[str, Any]]:
        return [pair.sides | vars(control) for pair in self.comparisons for control in pair.controls]

    @property
    def on_the_newest(self) -> list[Comparison]:
        newest = next((name for name in self.newest if name != self.baseline), None)
        return [comparison for comparison in self.comparisons if comparison.checkpoint == newest]

    @property
    def on_the_judged(self) -> list[Comparison]:
        """Return what a gate judges: the comparisons with the previous checkpoint and with the baseline."""
        gated = (comparison for comparison in self.comparisons if comparison.is_previous or comparison.is_baseline)
        return [comparison for comparison in gated if comparison.checkpoint in self.judged]

    def frame(self, table: str) -> pl.DataFrame:
        tables = {**vars(self.estimates), "contamination": self.overlaps, "held_out": self.held_out}
        tables |= {"diagnoses": self.diagnoses, "answers": self.answers}
        ready = {"verdicts": self.verdict_rows, "controls": self.control_rows, **self.standings.tables}
        rows = ready[table] if table in ready else list(map(vars, tables[table]))
        return pl.DataFrame(rows, schema=REPORT_SCHEMAS[table])

    def to_json(self) -> dict[str, Any]:
        """Return the fields of report.json, but for its tables and its gate."""
        as_tables = ("estimates", "comparisons", "overlaps", "held_out", "standings", "answers", "diagnoses")
        written_elsewhere = ("obstacles", *as_tables)
        plain = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name not in written_elsewhere}
        plain["choice"] = self.standings.ranking.to_json()
        return {"format": FORMAT, **plain, "work": asdict(self.work), "failures": list(map(asdict, self.failures))}
