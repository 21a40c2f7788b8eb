"""A checkpoint's side of the conversation: its processor under each cap, its candidates' tokens, and its replies."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import transformers

from vev_assets.core.requests import Prediction
from vev_assets.models.candidates import plan_readout
from vev_assets.models.cap import CappedProcessor


class Prompter:
    def __init__(self, network: Any, processor: Any) -> None:
        self.tokenizer = processor.tokenizer
        self.image_token: int | None = getattr(network.config, "image_token_id", None)
        self.capped = cache(partial(CappedProcessor, processor))
        self.readout = cache(partial(plan_readout, self.tokenizer))
        self._config = network.config
        stops = network.generation_config.eos_token_id
        self.stops = {*(stops if isinstance(stops, list) else [stops]), self.tokenizer.eos_token_id} - {None}

    def greedy(self) -> Any:
        """A checkpoint's own sampling settings and repetition penalty would make checkpoints sit different tests."""
        return transformers.GenerationConfig(
            do_sample=False, eos_token_id=sorted(self.stops) or None, pad_token_id=self.tokenizer.pad_token_id
        )

    def tell_network(self, max_side: int | None) -> None:
        """Call it before the network sees images under this cap."""
        if layouts := self.capped(max_side).grid_pinpoints:
            self._config.image_grid_pinpoints = layouts

    def count_image_tokens(self, tokens: Sequence[int]) -> int | None:
        """None where the model takes its images by cross-attention."""
        return None if self.image_token is None else tokens.count(self.image_token)

    def reply(self, tokens: Sequence[int], image_tokens: int | None) -> Prediction:
        end = next((index for index, token in enumerate(tokens) if token in self.stops), None)
        text = self.tokenizer.decode(tokens[:end], skip_special_tokens=True).strip()
        return Prediction(text=text, truncated=end is None, image_tokens=image_tokens)
