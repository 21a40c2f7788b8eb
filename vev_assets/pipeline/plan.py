"""Turn the settings into a plan, with suites expanded and every name checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from vev_assets.benchmarks import built_in
from vev_assets.benchmarks.base import JUDGED, PLAIN, ROOM_TO_REASON, RULE_ONLY, Benchmark
from vev_assets.checkpoints.in_memory import is_in_memory
from vev_assets.checkpoints.registry import Checkpoint, CheckpointRegistry
from vev_assets.config.benchmarks import Origin, benchmark_names, find_benchmark
from vev_assets.config.home import Home
from vev_assets.config.prompting import check_sampling, choose_prompting
from vev_assets.config.settings import CorpusSettings, ModelSettings, Settings
from vev_assets.config.validation import check_domains, check_weights, model_sections, validate
from vev_assets.core.errors import VevError, suggest
from vev_assets.core.names import fold, task_label
from vev_assets.prompts.prompting import Prompting
from vev_assets.stats.metrics import Metric
from vev_assets.stats.readings import OFFICIAL, READ, in_reading
from vev_assets.suites import SUITES, Member, Suite

_SHORT_REPLY, _ROOM_TO_THINK = 32, 8192  # new tokens
SIGHTED, BLIND, ROTATED = VARIANT_KINDS = "sighted", "blind", "rotated"


class TaskKey(NamedTuple):
    benchmark: str
    suite: str | None

    @property
    def is_variant(self) -> bool:
        """Tell whether it is a variant's, which has the variant in brackets after its benchmark. No name has those."""
        return self.benchmark.endswith("]")


class Variant(NamedTuple):
    """A variant asks a sample of a task's items in another way. It is never among a plan's tasks."""

    kind: str
    size: int  # of the sample, in items


class CellKey(NamedTuple):
    """A cell is one checkpoint on one task."""

    task: TaskKey
    checkpoint: str


@dataclass(frozen=True)
class Task:
    """A task is a benchmark under one protocol. Outside a suite, the whole benchmark runs."""

    benchmark: Benchmark
    suite: Suite | None
    member: Member
    max_side: int | None
    limit: int | None
    wording: str | None  # of the prompt, if not the benchmark's own
    judge: str | None  # its name in the settings
    is_official: bool  # the headline is the official rule on the raw reply, and not the read answer
    samples: int = 1  # of each item
    max_new_tokens: int = _SHORT_REPLY
    by_logits: bool = True  # how its closed questions are answered
    prompting: Prompting = field(default_factory=Prompting)
    definition: str = ""  # a digest of what defines a benchmark that is not built in
    variant: Variant | None = None

    @property
    def name(self) -> str:
        return self.benchmark.name

    @property
    def suite_name(self) -> str | None:
        return self.suite.name if self.suite else None

    @cached_property
    def key(self) -> TaskKey:
        variant = f"[{self.variant.kind} {self.variant.size}]" if self.variant else ""
        return TaskKey(self.name + variant, self.suite_name)

    @cached_property
    def label(self) -> str:
        return task_label(self.name, self.suite_name) + (f", {self.variant.kind}" if self.variant else "")

    @property
    def protocol(self) -> dict[str, object]:
        """Return the settings that change what a model is asked."""
        asking = {"answer_by": "logits" if self.by_logits else "generation", "prompt": self.wording or PLAIN}
        budget = vars(self.benchmark.budget) if self.benchmark.budget else {}
        changed = self.prompting.settings | ({"samples": self.samples} if self.samples > 1 else {})
        return {"max_side": self.max_side, "max_new_tokens": self.max_new_tokens, **asking, **budget, **changed}

    @property
    def is_cleaned_by_hash(self) -> bool:
        return bool(self.suite and self.suite.cleaned_by_hash)

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """Return the metrics, with the headline first. vev's reader needs no judge, though the official one may."""
        is_read = self.benchmark.grades_answers and not self.is_official
        metrics = self._official_metrics
        return tuple(replace(metric, judged=metric.reads == JUDGED) for metric in metrics) if is_read else metrics

    @property
    def reading_metrics(self) -> tuple[Metric, ...]:
        """Return the metrics prefixed by their reading: the official, and vev's where that is not the headline."""
        metrics = [metric for metric in self._official_metrics if metric.reads not in (JUDGED, RULE_ONLY)]
        official = [in_reading(metric, OFFICIAL) for metric in metrics]
        if not self.is_official:
            return tuple(official)
        needs_judge = not self.benchmark.grades_answers
        read = (replace(metric, judged=metric.judged and needs_judge) for metric in metrics)
        return (*official, *(in_reading(metric, READ) for metric in read))

    @property
    def _official_metrics(self) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.benchmark.metrics if metric.name not in self.member.without)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    tasks: tuple[Task, ...]
    registry: CheckpointRegistry
    baseline: str
    corpora: Mapping[str, CorpusSettings]  # with the starter's, where a checkpoint names it

    @cached_property
    def checkpoints(self) -> dict[str, Checkpoint]:
        """Return the checkpoints by name, with the baseline first."""
        return {name: self.registry.checkpoints[name] for name in (self.baseline, *self.registry.checkpoints)}

    @property
    def benchmarks(self) -> dict[str, Benchmark]:
        return {task.name: task.benchmark for task in self.tasks}

    @property
    def runs_a_model(self) -> bool:
        return not all(checkpoint.settings.replies for checkpoint in self.checkpoints.values())

    def held_out(self, checkpoint: str, task: Task) -> str | None:
        """Return the domain of the task that the checkpoint was not trained on, if any."""
        named = fold(self.checkpoints[checkpoint].settings.held_out or "")
        domains = task.benchmark.classes.domains if task.benchmark.classes else ()
        return next((domain for domain in domains if named in (fold(domain), fold(task.name + domain))), None)

    def is_quick(self, checkpoint: str) -> bool:
        """Tell whether the report evaluates it only until its verdicts are known."""
        series = self.registry.checkpoints[checkpoint].series
        return bool(self.settings.watch.quick and series and not is_in_memory(series) and checkpoint != self.baseline)

    def weight(self, task: Task) -> float:
        """Return how much the task's benchmark counts in the overall mean."""
        return self.settings.run.weights.get(task.name, 1.0)

    def tasks_of(self, benchmark: str) -> list[Task]:
        return [task for task in self.tasks if task.name == benchmark]


def make_plan(settings: Settings, home: Home, registry: CheckpointRegistry) -> Plan:
    try:
        validate(settings)
        names = settings.run.benchmarks or list(settings.benchmarks) or ["starter"]
        tasks = tuple(task for name in dict.fromkeys(names) for task in _expand_tasks(name, settings, home))
        check_sampling(settings, [(task.name, task.suite) for task in tasks])
        check_weights(settings, [task.name for task in tasks])
        check_domains(settings, [task.benchmark for task in tasks])
        return Plan(settings, tasks, registry, _choose_baseline(settings, registry), _collect_corpora(settings, home))
    except VevError as error:
        raise VevError(f"{home.settings}: {error}") from error


def make_task(settings: Settings, benchmark: Benchmark, suite: Suite | None, member: Member) -> Task:
    run, section = settings.run, settings.of_benchmark(benchmark.name)
    caps = [cap for cap in (section.max_side or run.max_side, suite and suite.max_side, benchmark.max_side) if cap]
    wording = section.prompt or member.wording
    if budget := benchmark.budget:
        chosen = section.model_dump(include=set(vars(budget)), exclude_none=True)
        benchmark = replace(benchmark, budget=replace(budget, **chosen))
    task = Task(
        benchmark,
        suite,
        member,
        max_side=min(caps, default=None),
        limit=section.limit or run.limit,
        wording=None if wording == PLAIN else wording,
        judge=_choose_judge(settings, benchmark),
        is_official=run.reading == "official",
        samples=section.samples or run.samples or 1,
    )
    return with_prompting(task, settings, ModelSettings(), choose_prompting(settings, benchmark.name, ModelSettings()))


def with_prompting(task: Task, settings: Settings, model: ModelSettings, prompting: Prompting) -> Task:
    """Return the task as a model is asked it. One that reasons or is sampled writes its answers, and has room to."""
    reasons = prompting.thinks or prompting.asks_to_reason or model.split_thinking
    room = _ROOM_TO_THINK if prompting.thinks else ROOM_TO_REASON if reasons else _SHORT_REPLY
    section = settings.of_benchmark(task.name)
    chosen = model.max_new_tokens or section.max_new_tokens or settings.run.max_new_tokens
    answer_by = section.answer_by or ("generation" if task.benchmark.by_generation else settings.run.answer_by)
    return replace(
        task,
        prompting=prompting,
        max_new_tokens=chosen or max(task.benchmark.max_new_tokens or 0, room),
        by_logits=answer_by == "logits" and not (reasons or prompting.sampling),
    )


def _choose_judge(settings: Settings, benchmark: Benchmark) -> str | None:
    """Return the judge that grades the benchmark or reads its unread replies. An empty name stands for none."""
    if not (benchmark.judging or (benchmark.grades_answers and settings.run.reading != "official")):
        return None
    named = settings.of_benchmark(benchmark.name).judge, settings.run.judge
    if (judge := next((name for name in named if name is not None), None)) is not None:
        return judge or None
    if benchmark.judging and len(settings.judges) > 1:
        raise VevError(f"there are several judges, and {benchmark.name} needs one. Set `judge` under [run].")
    return next(iter(settings.judges)) if len(settings.judges) == 1 else None


def judge_entry(judge: str) -> str:
    """Return the name that a judge has among the models. It cannot clash, since no checkpoint's has brackets."""
    return f"[judges.{judge}]"


def language_model_entry(name: str) -> str:
    return f"[language_models.{name}]"


def _expand_tasks(name: str, settings: Settings, home: Home) -> Iterator[Task]:
    known = [*SUITES, *benchmark_names(settings)]
    if name not in known:
        raise VevError(
            f"run.benchmarks names {name!r}, which is no suite or benchmark. {suggest(name, known)} "
            f"A table of your own needs [benchmarks.{name}] with its `path`."
        )
    suite = SUITES.get(name)
    for member in suite.members if suite else [Member(name)]:
        if member.on_request and member.benchmark not in settings.benchmarks:
            continue
        entry = find_benchmark(member.benchmark, settings.of_benchmark(member.benchmark), home)
        if suite and entry.origin is not Origin.BUILT_IN and member.benchmark in built_in():
            raise VevError(
                f"the suite {name} needs the built-in {member.benchmark}, but [benchmarks.{member.benchmark}] is your "
                f"own {entry.origin}. Rename that section; or, if it is a copy of the benchmark, set built_in = true."
            )
        task = make_task(settings, entry.benchmark, suite, member)
        if entry.origin is Origin.TABLE and entry.benchmark.judging and not task.judge:
            raise VevError(
                f"[benchmarks.{name}] is scored by a judge, but has none. Add [judges.NAME] with its `model`."
            )
        yield replace(task, definition=entry.definition)


def _choose_baseline(settings: Settings, registry: CheckpointRegistry) -> str:
    baseline = settings.run.baseline or next(iter(registry.checkpoints), "")
    if baseline in registry.checkpoints:
        return baseline
    absent = [
        f"{name}: {why}" for name, why in (registry.waiting | registry.given_up).items() if baseline in ("", name)
    ]
    if absent or (not registry.checkpoints and (settings.watch.folders or settings.watch.repos)):
        causes = "".join(f" {cause.rstrip('.')}." for cause in (*registry.notes, *absent))
        raise VevError(f"[watch] has no finished checkpoint yet to be the baseline.{causes}")
    if not registry.checkpoints:
        raise VevError('there is no checkpoint. Add [checkpoints.base] with model = "a hub id or a folder".')
    raise VevError(
        f"run.baseline names {baseline!r}, which is no checkpoint. {suggest(baseline, registry.checkpoints)}"
    )


def _collect_corpora(settings: Settings, home: Home) -> dict[str, CorpusSettings]:
    corpora = dict(settings.corpora)
    for section, model in model_sections(settings).items():
        for name in model.trained_on:
            if name == "starter":
                corpora.setdefault(name, CorpusSettings(path=str(home.downloads / "starter-corpus")))
            elif name not in corpora:
                raise VevError(
                    f"{section}.trained_on names {name!r}, but there is no [corpora.{name}]. " + suggest(name, corpora)
                )
    return corpora


def backlog_of(plan: Plan) -> list[str]:
    """Return all new checkpoints but one. The sensor takes one a run, so that its verdict never waits for the rest."""
    new = [name for name in plan.registry.newest_first() if plan.checkpoints[name].is_new and name != plan.baseline]
    return sorted(new, key=lambda name: bool(plan.checkpoints[name].failed_attempt))[1:]
