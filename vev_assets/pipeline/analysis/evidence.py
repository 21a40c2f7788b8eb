"""Decide whether two checkpoints are compared on a task and on which items, and weigh the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile

import numpy as np
import polars as pl

from vev_assets.benchmarks.domains import DOMAIN
from vev_assets.config.prompting import choose_prompting
from vev_assets.core.hashing import digest
from vev_assets.core.items import Status
from vev_assets.core.names import n_of
from vev_assets.pipeline.analysis import unread
from vev_assets.pipeline.analysis.scored_rows import ANALYSIS_CODE, scored, scored_version
from vev_assets.pipeline.plan import Task, TaskKey, with_prompting
from vev_assets.pipeline.predictions.history import STOPPED_AT
from vev_assets.pipeline.results import Evaluation, Prepared, Results
from vev_assets.pipeline.tables import Table
from vev_assets.stats.bootstrap import usable_rows
from vev_assets.stats.metrics import Metric
from vev_assets.stats.readings import UNREAD
from vev_assets.stats.rows import Mask, Rows
from vev_assets.stats.verdict import LEAST_COVERAGE, Evidence, compute_evidence
from vev_assets.store.partitions import Partition


@dataclass(frozen=True, kw_only=True)
class PairSummary:
    unscored: int = 0
    flagged: int = 0
    deferred: int = 0  # items that a quick run stopped before
    lacks_a_part: bool = False  # whether those hold a whole part of the headline, such as a subtask of MME
    refusal: str | None = None  # why they cannot be compared, which leaves no overall verdict either
    metric: str | None = None  # the headline; none if every item is flagged
    unread: tuple[float, float] = (0.0, 0.0)  # the share of the compared items on which each side gave no answer


@dataclass(frozen=True)
class Paired(PairSummary):
    task: Task
    exemption: str | None = None  # why they were never meant to be
    by_rule: bool = False  # The metrics that need a judge are left out.
    domain: str | None = None  # the only one that counts, since it was held out
    headline: Evidence | None = None
    rate: Evidence | None = None  # what enters the overall mean
    credited: Mapping[str, Evidence] = field(default_factory=dict)  # by `_role`, with a side's unread replies as right

    @property
    def is_possible(self) -> bool:
        return not (self.refusal or self.exemption)

    @property
    def terms(self) -> tuple[object, ...]:
        """Return what `plan_pair` decided."""
        return self.task.key, self.refusal, self.exemption, self.by_rule, self.domain

    def evidence(self, kind: str, credited_side: int) -> Evidence | None:
        """Return the `headline` or `rate` evidence, had that side's unread replies been right."""
        plain: Evidence | None = getattr(self, kind)
        return self.credited.get(_role(kind, credited_side), plain)


def plan_pair(results: Results, task: Task, first: Evaluation, second: Evaluation) -> Paired:
    """Decide whether the two are compared on the task, and on which metrics and domain."""
    sides = first, second
    if why := first.skipped.get(task.name) or second.skipped.get(task.name):
        return Paired(task, exemption=why)
    if why := _refusal(results, task, first) or _refusal(results, task, second):
        return Paired(task, refusal=why)
    if task.metrics[0].judged:
        is_judged = all(side.cells[task.key].scores.judge for side in sides)
        if why := second.why_incomparable(first, task, judged=True) if is_judged else "it is not judged":
            has_rule = not all(metric.judged for metric in task.metrics)
            return Paired(task, by_rule=True) if has_rule else Paired(task, exemption=why)
    if why := second.why_incomparable(first, task, judged=False):
        return Paired(task, exemption=why)
    domains = [domain for side in sides if (domain := results.plan.held_out(side.checkpoint, task))]
    if len(set(domains)) > 1:
        return Paired(task, exemption=f"they hold out different domains ({domains[1]} against {domains[0]})")
    return Paired(task, domain=next(iter(domains), None))


def _refusal(results: Results, task: Task, side: Evaluation) -> str | None:
    name, checkpoint = side.checkpoint, results.plan.registry.checkpoints[side.checkpoint]
    if task.key not in results.prepared.items:
        return "its items could not be read"
    cell = side.cells.get(task.key)
    if checkpoint.results_only and checkpoint.record and not (cell and not cell.predictions.failed):
        settings, then = results.plan.settings, dict(checkpoint.record.protocols.get(task.label, {}))
        then.pop(STOPPED_AT, None)
        if (seed := then.pop("seed", settings.run.seed)) != settings.run.seed:
            return f"{name} stopped early on the sample of `seed = {seed}`, and cannot be run again"
        prompting = choose_prompting(settings, task.name, checkpoint.settings)
        prompting = replace(prompting, always_thinks=bool(then.get("always_thinks")))
        now = with_prompting(task, settings, checkpoint.settings, prompting).protocol if then else {}
        changes = [
            f"{key} {then.get(key)}, not {now.get(key)}" for key in {**now, **then} if then.get(key) != now.get(key)
        ]
        if changes:
            return f"{name} ran under another protocol ({'; '.join(changes)}), and cannot be run again"
    if not cell:
        return f"{name} has no results on it, and cannot be run again" if checkpoint.results_only else f"{name} failed"
    return None


EVIDENCE = Table("evidence", PairSummary, ANALYSIS_CODE)


def add_evidence(
    results: Results, planned: Paired, first: Evaluation, second: Evaluation, shares_images: bool
) -> Paired:
    if not planned.is_possible:
        return planned
    task, sides = planned.task, (first, second)
    versions = [scored_version(results, [task], side) for side in sides]
    inputs = [results.plan.settings.run.seed, planned.domain, planned.by_rule, shares_images, versions]
    build = partial(_weigh_task, results, planned, sides, shares_images)
    stored = results.tables.get(EVIDENCE, (task.key, first.checkpoint, second.checkpoint), inputs, build)
    by_role = {
        row.pop("role"): Evidence(**{**row, "balance": np.array(row["balance"]), "swapped": np.array(row["swapped"])})
        for row in stored.frame.to_dicts()
    }
    if "rate" not in by_role:
        by_role |= {role.replace("headline", "rate"): evidence for role, evidence in by_role.items()}
    headline, rate = by_role.get("headline"), by_role.get("rate")
    return replace(planned, headline=headline, rate=rate, credited=by_role, **vars(stored.meta))


def tasks_sharing_images(prepared: Prepared) -> list[TaskKey]:
    """Return the tasks that have an image in common with another benchmark, and so are no independent evidence."""
    tables = [
        table.select(cluster_images(table), benchmark=pl.lit(task.name), task=pl.lit(index))
        for index, task in enumerate(prepared.tasks)
        if len(table := prepared.items[task.key].frame.filter(pl.col("images").list.len() > 0))
    ]
    if len(tables) < 2:
        return []
    shared = pl.concat(tables).filter(pl.col("benchmark").n_unique().over("image") > 1)
    return [prepared.tasks[index].key for index in shared["task"].unique().sort()]


def cluster_images(table: pl.DataFrame) -> pl.Series:
    """Return, for each item, the digest of one image that stands for its whole cluster; or else the cluster's name."""
    image = pl.col("images").list.get(pl.col("examples").fill_null(0), null_on_oob=True)
    return table.select(image=image.min().over("cluster").fill_null(pl.col("cluster"))).to_series()


def _weigh_task(
    results: Results, planned: Paired, evaluations: Sequence[Evaluation], shares_images: bool
) -> Partition[PairSummary]:
    task, seed = planned.task, results.plan.settings.run.seed
    allowed = [metric for metric in task.metrics if not (metric.judged and planned.by_rule)]
    sides = [scored(results, [task], evaluation) for evaluation in evaluations]
    flagged = results.findings.out_of_verdict(results.trained_on(*evaluations), task)
    keys = np.array(cluster_images(results.items(task).frame).to_list()) if shares_images else None
    asked = results.asked(task, *evaluations)
    seen = len(np.unique(sides[0].rows.cluster[asked])) / results.items(task).meta.clusters
    whole = sides[0].rows
    in_domain = whole.tag(DOMAIN) == planned.domain if planned.domain else np.ones(len(whole), bool)
    in_full_run = in_domain & ~flagged
    if not (inside := asked & in_domain).all():
        sides, flagged = [side.where(inside) for side in sides], flagged[inside]
        keys = None if keys is None else keys[inside]
    allowed, counts = _deciding(allowed, [side.rows for side in sides])
    unscored = np.isnan(sum(side.rows.valued_by(allowed[0].reads).value for side in sides))
    withheld = np.any([side.rows.measure(Status.WITHHELD) == 1 for side in sides], axis=0)
    is_compared = counts & ~unscored
    summary = PairSummary(
        unscored=int((counts & unscored).sum()),
        flagged=int((flagged & is_compared).sum()),
        deferred=int((~asked).sum()),
    )
    expected = int((counts & ~withheld).sum()) or int(counts.sum())
    if (both := int(is_compared.sum())) < LEAST_COVERAGE * expected:
        why = f"only {n_of(both, expected)} items are scored for both, which is under {LEAST_COVERAGE:.0%}"
        return Partition(replace(summary, refusal=why))
    before, after = (side.rows for side in sides)
    stream = int(digest(task.name)[:8], 16)

    def weigh_first_usable(kind: str, metrics: Sequence[Metric]) -> tuple[Metric | None, dict[str, Evidence | None]]:
        weigh_on = partial(
            compute_evidence, among=~flagged, seed=seed, stream=stream, keys=keys if kind == "rate" else None
        )
        for metric in metrics:
            if evidence := weigh_on(metric, before, after):
                if_first, if_second = unread.credit(metric, before, after), unread.credit(metric, after, before)
                return metric, {
                    kind: evidence,
                    _role(kind, unread.FIRST): weigh_on(metric, if_first, after) if if_first else None,
                    _role(kind, unread.SECOND): weigh_on(metric, before, if_second) if if_second else None,
                }
        return None, {}

    headline, by_role = weigh_first_usable("headline", allowed)
    if not headline:
        return Partition(summary)
    if headline.unit != "rate" or shares_images:
        by_role |= weigh_first_usable("rate", [metric for metric in allowed if metric.unit == "rate"])[1]
    rows = [
        vars(evidence)
        | {"role": role, "seen": seen, "swapped": evidence.swapped.tolist(), "balance": evidence.balance.tolist()}
        for role, evidence in by_role.items()
        if evidence
    ]
    first, second = (float(np.mean(side.measure(UNREAD)[~flagged & is_compared] == 1)) for side in (before, after))
    summary = replace(summary, lacks_a_part=_lacks_a_part(headline, whole, in_full_run, asked))
    return Partition(replace(summary, metric=headline.name, unread=(first, second)), pl.DataFrame(rows))


def _lacks_a_part(metric: Metric, rows: Rows, counted: Mask, asked: Mask) -> bool:
    """Tell whether the metric is made of fewer parts on the sample than on all rows, and so is another figure."""
    if asked.all() or not metric.caveat or metric.parts_are_clusters:
        return False
    counted = counted & metric.applies_to(rows) if metric.applies_to else counted
    return metric.caveat(rows.where(counted & asked)) != metric.caveat(rows.where(counted))


def _deciding(metrics: Sequence[Metric], sides: Sequence[Rows]) -> tuple[list[Metric], Mask]:
    """Return the metrics from the first that has scores, and the rows that it or the first rate among them reads.

    So a benchmark of several parts is held complete only on the part that its verdict rests on.
    """
    answered = dropwhile(lambda metric: not any(usable_rows(metric, rows).any() for rows in sides), metrics)
    metrics, everything = list(answered) or list(metrics), np.ones(len(sides[0]), bool)
    used = [metrics[0], *[metric for metric in metrics if metric.unit == "rate"][:1]]
    return metrics, np.any(
        [metric.applies_to(sides[0]) if metric.applies_to else everything for metric in used], axis=0
    )


def _role(kind: str, credited_side: int) -> str:
    return f"{kind} {credited_side}"
