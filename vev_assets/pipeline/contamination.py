"""The `training_index` and `contamination_flags` steps."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from vev_assets.contamination.average_hash import RULE, nearest
from vev_assets.contamination.corpus import hash_images, list_images
from vev_assets.core.errors import VevError
from vev_assets.core.files import signature
from vev_assets.pipeline.items import items
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.progress import Progress
from vev_assets.pipeline.workspace import Workspace
from vev_assets.store.parts import Part

_HASH_VERSION = 1  # raise it when an unchanged file would hash otherwise

INDEX_SCHEMA = pl.Schema(
    {
        "path": pl.String(),
        "signature": pl.String(),
        "digest": pl.String(),
        "average_hash": pl.Binary(),
        "error": pl.String(),
    }
)
FLAG_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "image": pl.String(),
        "corpus": pl.String(),
        "match": pl.String(),
        "distance": pl.Int64(),
        "identical": pl.Boolean(),
    }
)


def training_index(workspace: Workspace, corpus: str) -> Part:
    def bring_up_to_date() -> Part:
        folder = workspace.plan.corpora[corpus]
        if callable(draw := folder):
            draw(folder := workspace.home.downloads / f"{corpus}-corpus")
        assert isinstance(folder, Path)
        files = {_storable(path): (path, f"{_HASH_VERSION}:{signature(path)}") for path in list_images(folder)}
        return workspace.derive("training_index", [corpus], files, lambda: _index(workspace, corpus, folder, files))

    return workspace.once(("training_index", corpus), bring_up_to_date)


def contamination_flags(workspace: Workspace, task: Task) -> Part:
    table, indexes = items(workspace, task), usable_indexes(workspace)
    inputs = [table.version, {corpus: index.version for corpus, index in indexes.items()}]
    return workspace.derive("contamination_flags", task.key, inputs, lambda: _flag(table.frame, indexes))


def usable_indexes(workspace: Workspace) -> dict[str, Part]:
    indexes = {}
    for corpus in workspace.plan.corpora:
        with suppress(VevError):  # reported where the corpus itself is brought up to date
            indexes[corpus] = training_index(workspace, corpus)
    return indexes


def is_checked(workspace: Workspace, checkpoint: str) -> bool:
    """Whether all that the checkpoint was trained on is known and indexed."""
    corpora = set(workspace.plan.checkpoints[checkpoint].trained_on)
    return bool(corpora) and corpora <= set(usable_indexes(workspace))


def flagged_items(workspace: Workspace, task: Task, checkpoint: str) -> pl.Series | None:
    """For each item, whether it matches the checkpoint's own corpora. None means not checked, never clean."""
    if not is_checked(workspace, checkpoint):
        return None
    corpora = workspace.plan.checkpoints[checkpoint].trained_on
    flags = contamination_flags(workspace, task).frame.filter(pl.col("corpus").is_in(corpora))
    return items(workspace, task).frame["id"].is_in(flags["id"].implode())


def _index(workspace: Workspace, corpus: str, folder: Path, files: Mapping[str, tuple[Path, str]]) -> Part:
    earlier = workspace.parts.read("training_index", [corpus])
    rows = [
        row
        for row in (earlier.frame.iter_rows() if earlier else ())
        if row[0] in files and row[1] == files[row[0]][1] and row[-1] is None
    ]
    known = {row[0] for row in rows}
    new = [path for name, (path, _) in files.items() if name not in known]
    progress = Progress(workspace.say, f"corpus {corpus}", len(new), "images hashed")
    for hashed in hash_images(new):
        name = _storable(hashed.path)
        rows.append((name, files[name][1], hashed.digest, hashed.average_hash, hashed.error))
        progress.advance()
    table = pl.DataFrame(rows, schema=INDEX_SCHEMA, orient="row").sort("path")
    unreadable = table["error"].count()
    if unreadable == len(table):
        raise VevError(f"No image in {folder} can be read. {table['path'][0]}: {table['error'][0]}.")
    return Part(table, {"path": str(folder), "rows": len(table), "unreadable": unreadable})


def _flag(table: pl.DataFrame, indexes: Mapping[str, Part]) -> Part:
    uses = table.select("id", image="image_paths").explode("image").unique(maintain_order=True)
    images = list(hash_images(map(Path, uses["image"].unique(maintain_order=True)))) if indexes else []
    if broken := next((image for image in images if image.error), None):
        raise VevError(f"{broken.path}: {broken.error}. It changed during the run, so run again.")
    matches = []
    for corpus, index in indexes.items():
        known = index.frame.drop_nulls("average_hash")
        by_digest = dict(zip(known["digest"], known["path"], strict=True))
        for query, entry, distance in nearest(
            [image.average_hash or b"" for image in images], known["average_hash"].to_list()
        ):
            image = images[query]
            twin = by_digest.get(image.digest)
            matches.append((str(image.path), corpus, twin or known["path"][entry], distance, twin is not None))
    found = pl.DataFrame(matches, schema=list(FLAG_SCHEMA.items())[1:], orient="row")
    flags = uses.join(found, on="image", maintain_order="left_right")
    return Part(flags, {"rule": RULE, "corpora": list(indexes), "rows": len(flags), "flagged": flags["id"].n_unique()})


def _storable(path: Path) -> str:
    """A file's name need not be valid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()
