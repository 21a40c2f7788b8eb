"""Whether a trainer has finished saving a checkpoint, judged from its files alone."""

import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vev_assets.core.files import signature
from vev_assets.core.hashing import digest
from vev_assets.models.checkpoint import WEIGHTS, file_patterns, matching

_SHARD = re.compile(r"(.+)-\d+-of-\d+(\.\w+)")
_LONGEST_HEADER = 100_000_000  # safetensors' own limit


@dataclass(frozen=True)
class Saved:
    stamp: str  # differs whenever a file that matters has been touched
    shards: Mapping[str, str]  # each weight file's signature
    changed: float  # when any of them last was
    written: float  # when the weights were, which a careful copy keeps
    step: int | None
    lacking: str | None  # why it is not whole


def inspect(folder: Path) -> Saved | None:
    """None for a folder that holds no part of a checkpoint, or that vanished."""
    try:
        files = matching(folder, file_patterns(trust_remote_code=True, allow_pickle=True))
        weights = matching(folder, WEIGHTS)
        if not weights and not any(path.name in ("config.json", "adapter_config.json") for path in files):
            return None
        signatures = {path.name: signature(path) for path in files}
        return Saved(
            digest(signatures),
            {path.name: signatures.get(path.name, "") for path in weights},
            max(path.stat().st_ctime for path in files),
            max(path.stat().st_mtime for path in weights or files),
            _step(folder),
            _lacking(files, weights),
        )
    except OSError:
        return None


def _lacking(files: list[Path], weights: list[Path]) -> str | None:
    names = {path.name for path in files}
    if not names & {"config.json", "adapter_config.json"}:
        return "config.json is missing"
    if not weights:
        return "it has no weights"
    for path in files:
        if path.name.endswith(("config.json", ".index.json")):
            if not isinstance(content := _json(path.read_bytes()), dict):
                return f"{path.name} is not whole"
            if absent := sorted(set(content.get("weight_map", {}).values()) - names):
                return f"{absent[0]} is missing"
    for path in weights:
        if (shard := _SHARD.fullmatch(path.name)) and (index := f"{shard[1]}{shard[2]}.index.json") not in names:
            return f"{index} is missing"
        if not (_is_whole_safetensors(path) if path.suffix == ".safetensors" else zipfile.is_zipfile(path)):
            return f"{path.name} is not whole"
    return None


def _is_whole_safetensors(path: Path) -> bool:
    """Its header says where the last tensor ends."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = _json(file.read(length) if length <= _LONGEST_HEADER else b"")
    try:
        end = max((tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"), default=0)
        return bool(path.stat().st_size == 8 + length + end)
    except (AttributeError, LookupError, TypeError):
        return False


def _step(folder: Path) -> int | None:
    """From a name such as checkpoint-500, or else from the start of Trainer's state, whose log may be very long."""
    if named := re.fullmatch(r".*?(?:checkpoint|ckpt|step|iter)[-_=]?(\d+)", folder.name, re.IGNORECASE):
        return int(named[1])
    with suppress(OSError), (folder / "trainer_state.json").open("rb") as file:
        if found := re.search(rb'"global_step":\s*(\d+)\D', file.read(2**16)):
            return int(found[1])
    return None


def _json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return None
