"""A checkpoint's files: which ones matter, whether they may be loaded, and their fingerprint."""

import json
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from vev_assets.core.errors import VevError
from vev_assets.core.files import is_clutter
from vev_assets.core.hashing import digest, digest_file
from vev_assets.models.protocol import ModelSpec

# Raise it when the same files and request would give another prediction. Every stored prediction is then redone.
ENGINE_VERSION = 1

_SAFETENSORS = "*.safetensors"
_PICKLES = "pytorch_model*.bin"
_DESCRIPTIONS = (
    "config.json",
    "*_config.json",
    "*.index.json",
    "chat_template.*",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "tekken.json",
    "*.model",
    "*.tiktoken",
)


def file_patterns(*, trust_remote_code: bool, allow_pickle: bool) -> list[str]:
    """The files that can change a prediction. Optimiser state, logs and model cards cannot."""
    return [_SAFETENSORS, *_DESCRIPTIONS, *["*.py"] * trust_remote_code, *[_PICKLES] * allow_pickle]


def fingerprint(spec: ModelSpec, memo: Path) -> str:
    """The model's identity: the same for a copy elsewhere, another for weights overwritten in place."""
    _require_loadable(spec)
    patterns = file_patterns(trust_remote_code=spec.trust_remote_code, allow_pickle=spec.allow_pickle)
    files = {
        path.name: digest_file(path, memo)
        for path in spec.folder.iterdir()
        if path.is_file() and not is_clutter(path.name) and any(fnmatch(path.name, pattern) for pattern in patterns)
    }
    return digest(ENGINE_VERSION, spec.dtype, files)


def has_remote_code(folder: Path) -> bool:
    return any("auto_map" in _read_json(path) for path in folder.glob("*config.json"))


def _require_loadable(spec: ModelSpec) -> None:
    folder = spec.folder
    if (folder / "adapter_config.json").exists():
        raise VevError(f"{folder} is a PEFT adapter. Merge it into its base model and save that.")
    if not (folder / "config.json").exists():
        raise VevError(f"{folder} has no config.json. Point `model` at a folder written by save_pretrained.")
    if any(folder.glob(_SAFETENSORS)) or (spec.allow_pickle and any(folder.glob(_PICKLES))):
        return
    if spec.allow_pickle:
        raise VevError(f"{folder} has no weights. Point `model` at a finished checkpoint.")
    raise VevError(
        f"{folder} has no safetensors weights. Pickled weights (pytorch_model.bin) can run code when loaded: "
        "if the checkpoint has those and you trust them, set allow_pickle = true for it."
    )


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise VevError(f"{path} is not valid JSON ({error}). Save the checkpoint again.") from error
