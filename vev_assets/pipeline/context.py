"""The steps of one run share its context: the settings, the checkpoints found, the models and the tables."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from vev_assets.checkpoints.discovery import Series, drop_deleted, recognise_touched, scan
from vev_assets.checkpoints.registry import Checkpoint, CheckpointRegistry, make_registry
from vev_assets.config.home import Home
from vev_assets.config.lock import give_way_to_a_trainer
from vev_assets.config.settings import Settings, load_settings
from vev_assets.contamination.embedding import Embedders
from vev_assets.core.errors import VevError
from vev_assets.core.progress import Log
from vev_assets.core.work import Work
from vev_assets.models.device import choose_dtype
from vev_assets.models.gpus.choice import DeviceChooser
from vev_assets.models.manager import ModelManager
from vev_assets.models.protocol import ModelSpec, RequestError
from vev_assets.pipeline.plan import Plan, Task, backlog_of, judge_entry, language_model_entry, make_plan
from vev_assets.pipeline.tables import Listener, Mode, TableCache, code_version
from vev_assets.store.history import History

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class RunSnapshot:
    """A run's later steps go by what its first one found, whatever has been saved since and wherever they run."""

    settings: Settings
    watched: Sequence[Series] = ()
    registry: CheckpointRegistry = field(default_factory=CheckpointRegistry)
    from_sensor: bool = False
    backlog: Sequence[str] = ()  # the checkpoints that are left for later runs
    decisions: dict[Hashable, Any] = field(default_factory=dict)  # the results of the `decided_once` functions
    code: str = field(default_factory=lambda: code_version(("pipeline",)))


@dataclass
class Models:
    """This holds the devices of the process, and the models on them."""

    chooser: DeviceChooser
    manager: ModelManager
    judge_work: Work = field(default_factory=Work)  # since an evaluation last counted it
    in_memory: ModelSpec | None = None  # the caller's own model
    make_room: Callable[[str, ModelSpec], None] = lambda name, spec: None  # A quick run keeps other models open.
    failed: dict[str, dict[str, RequestError]] | None = None  # by model and request, in a quick run, which asks once

    @property
    def devices(self) -> list[str]:
        return self.chooser.devices

    @cached_property
    def embedders(self) -> Embedders:
        return Embedders(lambda: self.chooser.take(most=1)[0])

    def release(self) -> None:
        vars(self).pop("embedders", None)
        self.chooser.release()


@dataclass(frozen=True)
class RunContext:
    home: Home
    snapshot: RunSnapshot
    models: Models
    log: Log
    mode: Mode = Mode.BUILD
    listener: Listener | None = None
    workers: int = 0  # how many take this run's steps, if it has any
    memo: dict[Hashable, Any] = field(default_factory=dict)  # the results of the `once_per_run` functions

    @property
    def settings(self) -> Settings:
        return self.snapshot.settings

    @property
    def registry(self) -> CheckpointRegistry:
        return self.snapshot.registry

    @property
    def history(self) -> History:
        return History(self.home.history)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.settings, self.home, self.registry)

    @cached_property
    def tables(self) -> TableCache:
        return TableCache(self.home.cache("tables"), self.mode, self.listener)

    def checkpoint(self, name: str) -> Checkpoint:
        """Return a checkpoint by its name, or a judge or a language model by its entry."""
        others = {judge_entry(judge): settings for judge, settings in self.settings.judges.items()}
        others |= {language_model_entry(model): settings for model, settings in self.settings.language_models.items()}
        return Checkpoint(others[name], "", name) if name in others else self.registry.checkpoints[name]

    def replanned(self, backlog: Sequence[str] = ()) -> "RunContext":
        """Return the context with the history as it is now, and without the saves that have been deleted since."""
        backlog = backlog or self.snapshot.backlog
        registry = make_registry(self.settings, self.home, drop_deleted(self.snapshot.watched))
        for name in backlog:
            registry.waiting[name] = "it waits for `vev run`" if self.models.in_memory else "a newer one goes first"
            registry.checkpoints.pop(name, None)
        return replace(self, snapshot=replace(self.snapshot, registry=registry, backlog=backlog))


def start_run(
    home: Home,
    log: Log = lambda line: None,
    mode: Mode = Mode.BUILD,
    *,
    from_sensor: bool = False,
    manager: ModelManager | None = None,
) -> RunContext:
    """Read the settings, and find the checkpoints as they are now."""
    settings = load_settings(home.settings)
    if mode is Mode.BUILD:
        _train_the_starter(settings, home, log)
    watched = scan(settings, home, History(home.history).records(), wait=mode is Mode.BUILD)
    if mode is Mode.BUILD:
        recognise_touched(watched, home)
    snapshot = RunSnapshot(settings, watched, make_registry(settings, home, watched), from_sensor)
    context = replace(join_run(home, snapshot, log, manager), mode=mode)
    return context.replanned(backlog_of(context.plan)) if from_sensor else context


def _train_the_starter(settings: Settings, home: Home, log: Log) -> None:
    """Make the demonstration's training run, if it is watched and is not there yet."""
    is_watched = any(home.resolve(folder.path) == home.starter_run for folder in settings.watch.folders)
    if is_watched and not home.starter_run.exists():
        from vev_assets.starter.training import train

        log(f"training the demonstration's small model, into {home.starter_run}")
        train(home.starter_run)


def join_run(home: Home, snapshot: RunSnapshot, log: Log, manager: ModelManager | None = None) -> RunContext:
    """Return a context for a snapshot, which another process may have made."""
    if snapshot.code != code_version(("pipeline",)):
        raise VevError("The workers have different versions of vev. Install the same on all, and restart them.")
    manager = manager or ModelManager(log)
    chooser = DeviceChooser(snapshot.settings.run.device, log, manager.release, partial(give_way_to_a_trainer, home))
    return RunContext(home, snapshot, Models(chooser, manager), log)


def once_per_run(function: Callable[Concatenate[RunContext, P], T]) -> Callable[Concatenate[RunContext, P], T]:
    """Remember a function's result or VevError for each set of arguments, so that nothing is done or fails twice."""
    return _memoize(function, lambda context: context.memo)


def decided_once(function: Callable[Concatenate[RunContext, P], T]) -> Callable[Concatenate[RunContext, P], T]:
    """Work as `once_per_run` does, and send the result to the run's other workers in the snapshot."""
    return _memoize(function, lambda context: context.snapshot.decisions)


def _memoize(
    function: Callable[Concatenate[RunContext, P], T], memo_of: Callable[[RunContext], dict[Hashable, Any]]
) -> Callable[Concatenate[RunContext, P], T]:
    @wraps(function)
    def call(context: RunContext, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        values = (value.key if isinstance(value, Task) else value for value in (*arguments, *keywords.items()))
        memo, key = memo_of(context), (function.__module__, function.__name__, *values)
        if key not in memo:
            try:
                memo[key] = function(context, *arguments, **keywords)
            except VevError as error:
                memo[key] = error
        if isinstance(memo[key], VevError):
            raise memo[key]
        return cast(T, memo[key])

    return call


@decided_once
def default_dtype(context: RunContext) -> str:
    return context.settings.run.dtype or choose_dtype(context.models.devices[0])
