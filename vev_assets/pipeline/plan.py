"""What the settings ask for, with suites expanded and every name checked."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vev_assets.benchmarks import built_in, starter
from vev_assets.benchmarks.base import Benchmark
from vev_assets.benchmarks.own import own_table
from vev_assets.core.errors import VevError, suggest
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.settings import BenchmarkSettings, CheckpointSettings, Settings
from vev_assets.stats.metrics import ACCURACY, ECE, Metric
from vev_assets.suites import SUITES, Member, Suite

POOLED = "pooled"  # stands for a benchmark's name in a suite's pooled results

_NOT_IN_PARTITION_KEYS = re.compile(r"[|,\[\]\x00-\x1f]|\.\.\.|^\s*$")


@dataclass(frozen=True)
class Task:
    """A benchmark as one protocol runs it. Named alone, it runs whole."""

    benchmark: Benchmark
    suite: Suite | None
    member: Member
    max_side: int | None
    limit: int | None
    max_new_tokens: int

    @property
    def name(self) -> str:
        return self.benchmark.name

    @property
    def suite_name(self) -> str | None:
        return self.suite.name if self.suite else None

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.suite_name or ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.suite.name})" if self.suite else self.name

    @property
    def metrics(self) -> tuple[Metric, ...]:
        metrics = {metric.name: metric for metric in (*self.benchmark.metrics, ACCURACY, ECE)}
        return tuple(metric for metric in metrics.values() if metric.name not in self.member.without)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    tasks: tuple[Task, ...]
    checkpoints: Mapping[str, CheckpointSettings]  # the baseline first
    corpora: Mapping[str, Path | Callable[[Path], None]]  # a folder, or what draws one

    @property
    def baseline(self) -> str:
        return next(iter(self.checkpoints))

    @property
    def benchmarks(self) -> dict[str, Benchmark]:
        return {task.name: task.benchmark for task in self.tasks}

    def tasks_of(self, benchmark: str) -> list[Task]:
        return [task for task in self.tasks if task.name == benchmark]

    def settings_of(self, benchmark: str) -> BenchmarkSettings:
        return self.settings.benchmarks.get(benchmark, BenchmarkSettings())


def make_plan(settings: Settings, home: Home) -> Plan:
    try:
        _check_names(settings)
        names = settings.run.benchmarks or list(settings.benchmarks) or ["starter"]
        tasks = tuple(task for name in dict.fromkeys(names) for task in _tasks(name, settings))
        return Plan(settings, tasks, _checkpoints(settings), _corpora(settings, home))
    except VevError as error:
        raise VevError(f"{home.settings}: {error}") from error


def _check_names(settings: Settings) -> None:
    for name in (*settings.benchmarks, *settings.checkpoints, *settings.corpora):
        if _NOT_IN_PARTITION_KEYS.search(name):
            raise VevError(f"the name {name!r} is blank or holds one of | , [ ] ... Choose another.")
    for name, own in settings.benchmarks.items():
        if name in SUITES or name == POOLED:
            raise VevError(f"[benchmarks.{name}] uses a reserved name. Give a suite's settings to its benchmarks.")
        if name not in built_in() and not own.path:
            raise VevError(
                f"[benchmarks.{name}] is not built in, so it needs a `path` to your table. {suggest(name, built_in())}"
            )
        if own.path and (own.repo or own.revision):
            raise VevError(
                f"[benchmarks.{name}] has a `path`, so `repo` and `revision` do nothing. Keep one or the other."
            )


def _tasks(name: str, settings: Settings) -> list[Task]:
    known = [*SUITES, *built_in(), *settings.benchmarks]
    if name not in known:
        raise VevError(
            f"run.benchmarks names {name!r}, which is no suite or benchmark. {suggest(name, known)} "
            f"A table of your own needs [benchmarks.{name}] with its `path`."
        )
    run, suite, tasks = settings.run, SUITES.get(name), []
    for member in suite.members if suite else (Member(name),):
        benchmark = built_in().get(member.benchmark) or own_table(member.benchmark)
        own = settings.benchmarks.get(benchmark.name, BenchmarkSettings())
        caps = [cap for cap in (own.max_side or run.max_side, suite and suite.max_side, benchmark.max_side) if cap]
        limit, tokens = own.limit or run.limit, own.max_new_tokens or run.max_new_tokens
        tasks.append(Task(benchmark, suite, member, min(caps, default=None), limit, tokens))
    return tasks


def _checkpoints(settings: Settings) -> dict[str, CheckpointSettings]:
    checkpoints = settings.checkpoints
    if not checkpoints:
        raise VevError('there is no checkpoint. Add [checkpoints.base] with model = "a hub id or a folder".')
    for name, own in checkpoints.items():
        if own.options and not own.factory:
            raise VevError(
                f"[checkpoints.{name}] has `options`, but no `factory` to take them. Add one or remove them."
            )
        if own.base and own.factory:
            raise VevError(f"[checkpoints.{name}] has a `factory`, so `base` does nothing. Pass it in `options`.")
    baseline = settings.run.baseline or next(iter(checkpoints))
    if baseline not in checkpoints:
        raise VevError(f"run.baseline names {baseline!r}, which is no checkpoint. {suggest(baseline, checkpoints)}")
    return {baseline: checkpoints[baseline], **checkpoints}


def _corpora(settings: Settings, home: Home) -> dict[str, Path | Callable[[Path], None]]:
    corpora: dict[str, Path | Callable[[Path], None]] = {
        name: home.resolve(corpus.path) for name, corpus in settings.corpora.items()
    }
    for checkpoint, own in settings.checkpoints.items():
        for name in own.trained_on:
            if name == "starter":
                corpora.setdefault(name, starter.draw_corpus)
            elif name not in corpora:
                raise VevError(
                    f"checkpoints.{checkpoint}.trained_on names {name!r}, but there is no [corpora.{name}]. "
                    + suggest(name, corpora)
                )
    return corpora
