"""From a checkpoint's settings to its files and fingerprint, and the order in which checkpoints run."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vev_assets.core.errors import VevError
from vev_assets.models.checkpoint import (
    WEIGHTS,
    adapter_base,
    configured,
    file_patterns,
    fingerprint,
    has_processor,
    is_adapter,
)
from vev_assets.models.device import choose_device, choose_dtype
from vev_assets.models.factories import find_factory
from vev_assets.models.protocol import ModelSpec
from vev_assets.models.saving import inspect, save_digest
from vev_assets.pipeline.settings import CheckpointSettings
from vev_assets.pipeline.workspace import Workspace
from vev_assets.sources import hub


@dataclass(frozen=True)
class Source:
    name: str
    folder: Path
    revision: str | None = None
    base: "Source | None" = None  # an adapter's


@dataclass(frozen=True)
class Located:
    spec: ModelSpec
    provenance: dict[str, Any]
    weights: str  # a watched one's digest, by which the history knows it


def locate(workspace: Workspace, checkpoint: str) -> Located:
    def find() -> Located:
        home, own, source = workspace.home, workspace.plan.checkpoints[checkpoint], _source(workspace, checkpoint)
        if not source.folder.exists():
            raise VevError(f"{source.folder} was deleted before it was evaluated.")
        lender = _lender(workspace, checkpoint, source)
        device = choose_device(workspace.plan.settings.run.device)
        spec = ModelSpec(
            (source.base or source).folder,
            device,
            own.dtype or choose_dtype(device),
            own.trust_remote_code,
            own.allow_pickle,
            adapter=source.folder if source.base else None,
            factory=find_factory(own.factory, home.root, own.options) if own.factory else None,
            processor=lender.folder if lender else None,
        )
        provenance = {
            "model": own.model,
            "revision": source.revision,
            "base": source.base and source.base.name,
            "base_revision": source.base and source.base.revision,
            "processor": lender and lender.name,
            "factory": own.factory,
            "fingerprint": fingerprint(spec, home.cache("digests")),
            "dtype": spec.dtype,
        }
        seen = workspace.plan.roster.entries[checkpoint].saved
        weights = save_digest(source.folder, home.cache("digests"), for_factory=bool(own.factory)) if seen else ""
        now = inspect(source.folder, for_factory=bool(own.factory)) if seen and not source.revision else seen
        if seen and not (now and now.stamp == seen.stamp):
            raise VevError(f"{source.folder} changed after it was found. The next run takes it as it is then.")
        return Located(spec, provenance, weights)

    return workspace.once(("checkpoint", checkpoint), find)


def provenance_of(workspace: Workspace, checkpoint: str) -> dict[str, Any]:
    entry = workspace.plan.roster.entries[checkpoint]
    return dict(entry.record.provenance) if entry.kept and entry.record else locate(workspace, checkpoint).provenance


def running_order(workspace: Workspace, among: Collection[str] | None = None) -> list[str]:
    """The baseline, whose cue the others prefer; the watched, newest first; the listed.

    Those on one base go together, so that it loads once.
    """
    plan, by_base = workspace.plan, dict[object, list[str]]()
    for checkpoint in dict.fromkeys([plan.baseline, *plan.roster.newest_first(), *plan.checkpoints]):
        if among is None or checkpoint in among:
            by_base.setdefault(_base_of(workspace, checkpoint), []).append(checkpoint)
    return [checkpoint for together in by_base.values() for checkpoint in together]


def _base_of(workspace: Workspace, checkpoint: str) -> object:
    own = workspace.plan.checkpoints[checkpoint]
    with suppress(VevError, OSError):  # it is reported in its own turn
        if not own.factory and not workspace.plan.roster.entries[checkpoint].kept:
            source = _source(workspace, checkpoint)
            return (source.base or source).folder, own.dtype
    return checkpoint


def _source(workspace: Workspace, checkpoint: str) -> Source:
    own = workspace.plan.checkpoints[checkpoint]
    section = _section(workspace, checkpoint)

    def find() -> Source:
        watched = workspace.plan.roster.entries[checkpoint].series
        remedy = "It was deleted before it was evaluated." if watched else f"Correct `model` {section}."
        source = _fetch(workspace, own, own.model, own.revision, remedy)
        if own.factory or not is_adapter(source.folder):
            return source
        named, revision = adapter_base(source.folder)
        if not (name := own.base or named):
            raise VevError(f"The adapter {source.folder} does not name its base model. Set `base` {section}.")
        try:
            return replace(source, base=_fetch(workspace, own, name, revision if name == named else None))
        except VevError as error:
            cause = str(error).strip()
            raise VevError(f"The adapter {source.folder} needs its base. {cause} Set `base` {section}.") from error

    return workspace.once(("source", checkpoint), find)


def _lender(workspace: Workspace, checkpoint: str, source: Source) -> Source | None:
    """Of the processor files, if it lacks them: the setting, its base, or a listed baseline of its architecture."""
    plan, folders = workspace.plan, [one.folder for one in (source, source.base) if one]
    own = plan.checkpoints[checkpoint]
    if own.factory or (has_processor(*folders) and not own.processor):
        return None
    if name := own.processor or (not source.base and own.base):
        remedy = f"Correct `{'processor' if own.processor else 'base'}` {_section(workspace, checkpoint)}."
        return _fetch(workspace, own, name, None, remedy, weights=False)
    with suppress(VevError):
        if name := configured(folders[-1], "_name_or_path"):
            return _fetch(workspace, own, name, None, weights=False)
    with suppress(VevError, OSError):
        if checkpoint != plan.baseline and plan.baseline in plan.settings.checkpoints:
            baseline = _source(workspace, plan.baseline)
            baseline = baseline.base or baseline
            alike = configured(baseline.folder, "model_type") == configured(folders[-1], "model_type")
            return baseline if alike and has_processor(baseline.folder) else None
    return None


def _fetch(
    workspace: Workspace,
    own: CheckpointSettings,
    name: str,
    revision: str | None,
    remedy: str = "",
    *,
    weights: bool = True,
) -> Source:
    folder = workspace.home.resolve(name)
    if folder.is_dir() or (own.factory and folder.is_file()):
        return Source(name, folder.resolve())
    if _is_a_path(name, folder):
        raise VevError(f"{folder} is not a folder. {remedy}")
    patterns = file_patterns(trust_remote_code=own.trust_remote_code, allow_pickle=own.allow_pickle)
    patterns = [pattern for pattern in patterns if weights or pattern not in WEIGHTS]
    files, skip = (["*"], ["onnx/*"]) if own.factory else (patterns, ["*/*"])
    try:
        snapshot = workspace.once(
            ("download", name, revision, *files),
            lambda: hub.download(name, "model", revision, files, skip=skip, offline=workspace.looking_only),
        )
    except VevError as error:
        raise VevError(f"{error} (Nor is there a folder {folder}.)") from error
    return Source(name, snapshot.resolve(), snapshot.name)


def _section(workspace: Workspace, checkpoint: str) -> str:
    watched = workspace.plan.roster.entries[checkpoint].series
    return f"under [{'watch' if watched else f'checkpoints.{checkpoint}'}] in {workspace.home.settings}"


def _is_a_path(model: str, resolved: Path) -> bool:
    """Whether it cannot be meant as the hub's `owner/name`."""
    return model.count("/") != 1 or model.startswith(("/", ".", "~")) or "\\" in model or resolved.parent.is_dir()
