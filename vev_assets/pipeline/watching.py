"""One look at the watched folders and repositories. It reads no weights, so that the sensor can look often."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vev_assets.core.errors import VevError
from vev_assets.core.files import is_clutter
from vev_assets.models.saving import Saved, inspect
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.settings import CheckpointSettings, ModelSettings, Settings, WatchedFolder, WatchedRepo
from vev_assets.sources import hub
from vev_assets.store.history import Record

_STAGING = "tmp-checkpoint-"  # some releases of Trainer write here, and then rename
_PAUSE_BETWEEN_SHARDS = 600  # seconds that a save over an older one may rest

Head = Callable[[str, str | None], str]


@dataclass(frozen=True)
class Sighting:
    label: str
    settings: CheckpointSettings
    saved: Saved


@dataclass(frozen=True)
class Series:
    """A watched folder or repository, and what it holds now."""

    key: str  # names it in the history
    source: ModelSettings
    folder: Path | None = None
    sightings: Sequence[Sighting] = field(default_factory=list)
    trouble: str | None = None


def look(
    settings: Settings, home: Home, records: Sequence[Record], *, wait: bool, head: Head = hub.head
) -> list[Series]:
    """With `wait`, a checkpoint that was saved a moment ago gets the time to prove that it is finished."""
    found = [_folder(settings, home, source) for source in settings.watch.folders]
    found = list({series.key: series for series in found}.values())
    settle = settings.watch.settle_seconds
    ages = [time.time() - one.saved.changed for series in found for one in series.sightings if not one.saved.lacking]
    steady: set[str] = set()
    if wait and min(ages, default=settle) < settle:
        time.sleep(min(settle, settle - min(ages)))
        steady = {one.saved.stamp for series in found for one in series.sightings}
        found = [_folder(settings, home, series.source) for series in found if isinstance(series.source, WatchedFolder)]

    def settled(series: Series, one: Sighting) -> Sighting:
        age, saved = time.time() - one.saved.changed, one.saved
        earlier = [record for record in records if (record.series, record.label) == (series.key, one.label)]
        if any(record.stamp == saved.stamp for record in earlier) or saved.lacking:
            return one
        if age < settle and saved.stamp not in steady:
            return replace(one, saved=replace(saved, lacking="it is still changing"))
        if age < _PAUSE_BETWEEN_SHARDS and any(_partly_rewritten(saved, record) for record in earlier):
            return replace(one, saved=replace(saved, lacking="only some of its shards are new"))
        return one

    found = [replace(series, sightings=[settled(series, one) for one in series.sightings]) for series in found]
    return [*found, *(_repo(settings, source, head) for source in settings.watch.repos)]


def _partly_rewritten(saved: Saved, earlier: Record) -> bool:
    """Every file is whole while a trainer is between two shards, but they are of two models."""
    return 0 < len(saved.shards.items() & earlier.shards.items()) < len(saved.shards)


def _folder(settings: Settings, home: Home, source: WatchedFolder) -> Series:
    folder = home.resolve(source.path)
    key = (folder.relative_to(home.root) if folder.is_relative_to(home.root) else folder).as_posix()
    try:
        sightings = [
            Sighting(path.name, settings.watch.for_checkpoint(source, str(path)), saved)
            for path in _subfolders(
                folder, {home.resolve(own.model).resolve() for own in settings.checkpoints.values()}
            )
            if (saved := inspect(path))
        ]
    except OSError as error:
        return Series(key, source, folder, trouble=f"{folder} cannot be read ({error.strerror}). Check [watch] folders")
    if not sightings and inspect(folder):
        return Series(key, source, folder, trouble=f"{folder} is itself a checkpoint. Watch the folder that holds it")
    return Series(key, source, folder, sightings)


def _subfolders(folder: Path, listed: set[Path]) -> Iterator[Path]:
    """But for those that vev.toml lists, and links such as `latest` to one beside them."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not is_clutter(path.name) and not path.name.startswith(_STAGING):
            is_alias = path.is_symlink() and path.resolve().parent == folder.resolve()
            if not is_alias and path.resolve() not in listed:
                yield path


def _repo(settings: Settings, source: WatchedRepo, head: Head) -> Series:
    label = f"{source.repo}:{source.revision}" if source.revision else source.repo
    try:
        commit = head(source.repo, source.revision)
    except VevError as error:
        return Series(f"hub:{label}", source, trouble=f"{label} was not looked at: {error}")
    own, now = settings.watch.for_checkpoint(source, source.repo, commit), time.time()
    return Series(f"hub:{label}", source, sightings=[Sighting(label, own, Saved(commit, {}, now, now, None, None))])
