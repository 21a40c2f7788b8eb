"""From a checkpoint's settings to its files and fingerprint, and the order in which checkpoints run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vev_assets.core.errors import VevError
from vev_assets.models.checkpoint import adapter_base, file_patterns, fingerprint, is_adapter
from vev_assets.models.device import choose_device, choose_dtype
from vev_assets.models.factories import find_factory
from vev_assets.models.protocol import ModelSpec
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
    source: Source
    spec: ModelSpec
    fingerprint: str


def locate(workspace: Workspace, checkpoint: str) -> Located:
    def find() -> Located:
        home, own, source = workspace.home, workspace.plan.checkpoints[checkpoint], _source(workspace, checkpoint)
        device = choose_device(workspace.plan.settings.run.device)
        spec = ModelSpec(
            (source.base or source).folder,
            device,
            own.dtype or choose_dtype(device),
            own.trust_remote_code,
            own.allow_pickle,
            adapter=source.folder if source.base else None,
            factory=find_factory(own.factory, home.root, own.options) if own.factory else None,
        )
        return Located(source, spec, fingerprint(spec, home.cache("digests")))

    return workspace.once(("checkpoint", checkpoint), find)


def running_order(workspace: Workspace) -> list[str]:
    """The baseline first, since the others prefer its cue; and those on one base together, so that it loads once."""
    by_base: dict[object, list[str]] = {}
    for checkpoint in workspace.plan.checkpoints:
        by_base.setdefault(_base_of(workspace, checkpoint), []).append(checkpoint)
    return [checkpoint for together in by_base.values() for checkpoint in together]


def next_shares_base(workspace: Workspace, checkpoint: str) -> bool:
    order = running_order(workspace)
    following = order[order.index(checkpoint) + 1 :]
    return bool(following) and _base_of(workspace, following[0]) == _base_of(workspace, checkpoint)


def _base_of(workspace: Workspace, checkpoint: str) -> object:
    own = workspace.plan.checkpoints[checkpoint]
    with suppress(VevError, OSError):  # it is reported in its own turn
        if not own.factory:
            source = _source(workspace, checkpoint)
            return (source.base or source).folder, own.dtype
    return checkpoint


def _source(workspace: Workspace, checkpoint: str) -> Source:
    own = workspace.plan.checkpoints[checkpoint]
    section = f"under [checkpoints.{checkpoint}] in {workspace.home.settings}"

    def fetch(name: str, revision: str | None, remedy: str) -> Source:
        folder = workspace.home.resolve(name)
        if folder.is_dir() or (own.factory and folder.is_file()):
            return Source(name, folder.resolve())
        if _is_a_path(name, folder):
            raise VevError(f"{folder} is not a folder. {remedy}")
        patterns = file_patterns(trust_remote_code=own.trust_remote_code, allow_pickle=own.allow_pickle)
        files, skip = (["*"], ["onnx/*"]) if own.factory else (patterns, ["*/*"])
        try:
            snapshot = workspace.once(
                ("download", name, revision, *files), lambda: hub.download(name, "model", revision, files, skip=skip)
            )
        except VevError as error:
            raise VevError(f"{error} (Nor is there a folder {folder}.)") from error
        return Source(name, snapshot.resolve(), snapshot.name)

    def find() -> Source:
        source = fetch(own.model, own.revision, f"Correct `model` {section}.")
        if own.factory or not is_adapter(source.folder):
            if own.base:
                raise VevError(f"{source.folder} is no PEFT adapter, so `base` does nothing. Remove it {section}.")
            return source
        named, revision = adapter_base(source.folder)
        if not (name := own.base or named):
            raise VevError(f"The adapter {source.folder} does not name its base model. Set `base` {section}.")
        try:
            return replace(source, base=fetch(name, revision if name == named else None, ""))
        except VevError as error:
            cause = str(error).strip()
            raise VevError(f"The adapter {source.folder} needs its base. {cause} Set `base` {section}.") from error

    return workspace.once(("source", checkpoint), find)


def _is_a_path(model: str, resolved: Path) -> bool:
    """Whether it cannot be meant as the hub's `owner/name`."""
    return model.count("/") != 1 or model.startswith(("/", ".", "~")) or "\\" in model or resolved.parent.is_dir()
