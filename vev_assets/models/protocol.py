"""What the pipeline needs from a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from vev_assets.core.requests import Prediction, Request


@dataclass(frozen=True)
class ModelSpec:
    """Where a model lies, and how it is run."""

    folder: Path
    device: str = "cpu"
    dtype: str = "float32"
    trust_remote_code: bool = False
    allow_pickle: bool = False


class Model(Protocol):
    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        """Answer one batch, in order. Its requests share their size cap and token budget."""
