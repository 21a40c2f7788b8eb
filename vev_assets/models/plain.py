"""The plain forward pass and `generate` of any image-text-to-text model: what every fast path must equal."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from vev_assets.core.requests import Prediction, Request
from vev_assets.models.prompting.candidates import Tokens
from vev_assets.models.prompting.encoding import Inputs, append_tokens, forced_tokens
from vev_assets.models.prompting.prompter import Prompter

Amendment = Callable[[Inputs, Sequence[Request]], Inputs]


class PlainModel:
    def __init__(self, network: Any, processor: Any, amend: Amendment = lambda inputs, requests: inputs) -> None:
        """`amend` may change the network's inputs just before the forward pass."""
        self._network, self._amend = network, amend
        self._prompter = Prompter(network, processor)

    @torch.inference_mode()
    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        return self._read_candidates(requests) if requests[0].candidates else self._generate(requests)

    def _read_candidates(self, requests: Sequence[Request]) -> list[Prediction]:
        # Padding goes on the right, where no causal layer sees it, whatever it does with masks and positions.
        prompter = self._prompter
        readouts = [prompter.readout(request.candidates) for request in requests]
        rows = [(index, stem) for index, readout in enumerate(readouts) for stem in readout.stems]
        by_row = [requests[index] for index, _ in rows]
        inputs, prompts = self._encode(by_row, "right")
        additions, wanted, image_tokens = [], [], {}
        for row, ((index, stem), prompt) in enumerate(zip(rows, prompts, strict=True)):
            prompter.room(requests[index], len(prompt))
            forced = forced_tokens(prompter.tokenizer, prompt, requests[index].cue)
            additions.append(forced + stem)
            image_tokens[index] = prompter.count_image_tokens(prompt)
            last = len(prompt) + len(forced) - 1
            wanted += [(index, read, (row, last + len(read) - 1, read[-1])) for read in readouts[index].reads(stem)]
        inputs = prompter.to_device(append_tokens(inputs, additions, prompter.tokenizer.pad_token_id))
        prompter.rope.prepare(*inputs["input_ids"].shape)
        values = self._log_probs(self._amend(inputs, by_row), [spot for *_, spot in wanted])

        log_probs: list[dict[Tokens, float]] = [{} for _ in requests]
        for (index, read, _), value in zip(wanted, values, strict=True):
            log_probs[index][read] = value
        return [readout.prediction(log_probs[index], image_tokens[index]) for index, readout in enumerate(readouts)]

    def _log_probs(self, inputs: Inputs, wanted: Sequence[tuple[int, int, int]]) -> list[float]:
        """Return, for each (row, position, token), the log-probability that the token comes next."""
        rows, positions, tokens = torch.tensor(wanted, device=self._network.device).unbind(dim=1)
        if "logits_to_keep" in inspect.signature(self._network.forward).parameters:
            inputs["logits_to_keep"], positions = torch.unique(positions, return_inverse=True)
        logits = self._network(**inputs, use_cache=False).logits  # (rows, positions, vocabulary)
        return list((logits[rows, positions, tokens].float() - logits.float().logsumexp(-1)[rows, positions]).tolist())

    def _generate(self, requests: Sequence[Request]) -> list[Prediction]:
        prompter = self._prompter
        inputs, prompts = self._encode(requests, "left")
        replies = prompter.generate(self._amend(prompter.to_device(inputs), requests), requests)
        return list(map(prompter.reply, requests, prompts, replies))

    def _inputs(self, requests: Sequence[Request], side: Literal["left", "right"]) -> Inputs:
        return self._prompter.encode(requests, padding=True, padding_side=side)

    def _encode(self, requests: Sequence[Request], side: Literal["left", "right"]) -> tuple[Inputs, list[list[int]]]:
        inputs = self._inputs(requests, side)
        rows = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
        return inputs, [tokens[mask.bool()].tolist() for tokens, mask in rows]
