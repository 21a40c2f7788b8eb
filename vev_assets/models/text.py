"""A language model that sees no images, as a judge or a checkpoint's base language model may be."""

from collections.abc import Sequence
from typing import Literal

from vev_assets.core.requests import Request
from vev_assets.models.plain import PlainModel
from vev_assets.models.prompting.encoding import Inputs, as_plain_text
from vev_assets.models.prompting.templates import apply_template


class TextModel(PlainModel):
    def render(self, request: Request) -> str:
        tokenizer = self._prompter.tokenizer
        turns = [
            {"role": turn.role, "content": as_plain_text(tokenizer, Request((turn,)).text)} for turn in request.turns
        ]
        return apply_template(tokenizer, turns, thinking=request.thinking)

    def _inputs(self, requests: Sequence[Request], side: Literal["left", "right"]) -> Inputs:
        inputs = self._prompter.tokenizer(
            list(map(self.render, requests)),
            add_special_tokens=False,
            padding=True,
            padding_side=side,
            return_tensors="pt",
            return_token_type_ids=False,
        )
        return dict(inputs)
