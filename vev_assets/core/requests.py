"""All that passes between the pipeline and a model."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vev_assets.core.hashing import digest
from vev_assets.core.images import ImageRef

CLOSED_TOKENS = 32


@dataclass(frozen=True)
class Turn:
    role: str
    parts: tuple[str | ImageRef, ...]

    def without_images(self) -> "Turn":
        """Drop the images, and any `<image>` that marks their place. A space keeps apart the words around one."""
        if len(texts := [part for part in self.parts if isinstance(part, str)]) == len(self.parts):
            return self
        joined = ""
        for text in (piece for part in texts for piece in re.split(r"<image>\n?", part)):
            joined += f" {text}" if joined[-1:].isalnum() and text[:1].isalnum() else text
        return Turn(self.role, (joined,))


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float = 1.0
    top_k: int | None = None
    seed: int = 0  # of the run
    sample: int = 0  # which of an item's samples it is


@dataclass(frozen=True)
class Request:
    """All that a model sees: never a gold answer or a benchmark's name.

    With `candidates`, the model gives their probabilities as the continuation of `cue`, the forced opening of its
    reply. Without, it writes up to `max_new_tokens` tokens, greedily unless there is `sampling`. A served model writes
    in either case: with `candidates` and no `max_new_tokens`, up to `CLOSED_TOKENS`.
    """

    turns: tuple[Turn, ...]
    candidates: tuple[str, ...] = ()
    cue: str = ""
    max_new_tokens: int = 0
    max_side: int | None = None
    thinking: bool = False  # whether the chat template's thinking mode is on
    sampling: Sampling | None = None

    @property
    def seed(self) -> int:
        """Return the seed for sampling its reply, which does not depend on the model or on the batch."""
        return int(self.key[:8], 16) >> 1

    @property
    def images(self) -> list[ImageRef]:
        return [part for turn in self.turns for part in turn.parts if isinstance(part, ImageRef)]

    @property
    def text(self) -> str:
        return "\n".join(part for turn in self.turns for part in turn.parts if isinstance(part, str))

    def open_images(self) -> list[Image.Image]:
        """Return the images in RGB and shrunk to the cap, for a model that does its own preprocessing."""
        images = [image.open() for image in self.images]
        if self.max_side:
            for image in images:
                image.thumbnail((self.max_side, self.max_side), Image.Resampling.LANCZOS)
        return images

    @cached_property
    def key(self) -> str:
        """With a model's fingerprint, this names a stored prediction: a change here orphans users' caches."""
        turns = [
            (turn.role, [part if isinstance(part, str) else {"image": part.digest} for part in turn.parts])
            for turn in self.turns
        ]
        decoding = [self.thinking, self.sampling and vars(self.sampling)] if self.thinking or self.sampling else []
        return digest(turns, self.candidates, self.cue, self.max_new_tokens, self.max_side, *decoding)


@dataclass(frozen=True)
class Prediction:
    """A model's answer: `logits` and `share` for candidates, else `text`."""

    logits: tuple[float, ...] | None = None  # each candidate's log-probability, summed over its spellings
    share: float | None = None  # how much of the model's probability fell on the candidates
    text: str | None = None
    truncated: bool = False
    image_tokens: int | None = None
    seconds: float = 0.0
    fallback: str | None = None  # what the engine could not reuse for it, and why
    device: str | None = None  # the device that `seconds` were spent on
    features_reused: bool = False  # its images were encoded for another request or checkpoint, so `seconds` omit that


@dataclass(frozen=True)
class Routed:
    """One prompt, as the routers of a mixture of experts see it."""

    layers: tuple[int, ...]  # the numbers of the layers that have experts
    probabilities: NDArray[np.floating]  # (layer, token, expert): over all experts, before any is chosen
    is_vision: NDArray[np.bool_]  # (token,)
    active: int  # the experts that a token goes to
