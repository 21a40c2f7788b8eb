"""The one adapter for image-text-to-text models in transformers."""

import inspect
import math
from collections.abc import Sequence
from functools import cache, partial

import torch
import transformers

from vev_assets.core.errors import VevError
from vev_assets.core.requests import Prediction, Request
from vev_assets.models.candidates import plan_readout
from vev_assets.models.cap import CappedProcessor
from vev_assets.models.encoding import Inputs, append_tokens, encode, opening
from vev_assets.models.loading import load_pretrained
from vev_assets.models.protocol import ModelSpec


class LocalModel:
    def __init__(self, spec: ModelSpec) -> None:
        self._network, processor = load_pretrained(spec)
        self._tokenizer = processor.tokenizer
        self._capped = cache(partial(CappedProcessor, processor))
        self._readout = cache(partial(plan_readout, self._tokenizer))
        # A checkpoint's own sampling settings and repetition penalty would make checkpoints sit different tests.
        stops = self._network.generation_config.eos_token_id
        self._stops = {*(stops if isinstance(stops, list) else [stops]), self._tokenizer.eos_token_id} - {None}
        self._network.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=sorted(self._stops) or None, pad_token_id=self._tokenizer.pad_token_id
        )

    @torch.inference_mode()
    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        capped = self._capped(requests[0].max_side)
        if capped.grid_pinpoints:
            self._network.config.image_grid_pinpoints = capped.grid_pinpoints
        return self._read_candidates(capped, requests) if requests[0].candidates else self._generate(capped, requests)

    def _read_candidates(self, capped: CappedProcessor, requests: Sequence[Request]) -> list[Prediction]:
        # Padding goes on the right, where no causal layer sees it, whatever it does with masks and positions.
        readouts = [self._readout(request.candidates) for request in requests]
        rows = [(request, stem) for request, plan in zip(requests, readouts, strict=True) for stem in plan.stems]
        inputs = encode(capped, [request for request, _ in rows], "right")
        image_tokens = self._image_tokens(inputs)
        additions, starts = [], []  # by row: the tokens to add, and the position that predicts the answer's first
        for (request, stem), tokens, mask in zip(rows, inputs["input_ids"], inputs["attention_mask"], strict=True):
            prompt = tokens[mask.bool()].tolist()
            forced = opening(self._tokenizer, prompt, request.cue)
            additions.append(forced + stem)
            starts.append(len(prompt) + len(forced) - 1)
        wanted = [
            (row, start + step)
            for row, (start, (_, stem)) in enumerate(zip(starts, rows, strict=True))
            for step in range(len(stem) + 1)
        ]
        inputs = append_tokens(inputs, additions, self._tokenizer.pad_token_id)
        log_probs = dict(zip(wanted, self._log_probs(inputs, wanted), strict=True))

        predictions, first_row = [], 0
        for readout in readouts:
            logits = []
            for spellings in readout.spellings:
                chains = []
                for spelling in spellings:
                    row = first_row + readout.stem_of(spelling)
                    chains.append(sum(log_probs[row, starts[row] + step][t] for step, t in enumerate(spelling)))
                logits.append(torch.tensor(chains).logsumexp(0).item())
            if not all(map(math.isfinite, logits)):
                raise VevError('The model\'s logits are not finite. Check its weights, or set dtype = "float32".')
            share = min(1.0, sum(map(math.exp, logits)))
            predictions.append(Prediction(tuple(logits), share, image_tokens=image_tokens[first_row]))
            first_row += len(readout.stems)
        return predictions

    def _log_probs(self, inputs: Inputs, wanted: Sequence[tuple[int, int]]) -> torch.Tensor:
        """Next-token log-probabilities at each (row, position), as (wanted, vocabulary)."""
        rows, positions = torch.tensor(wanted, device=self._network.device).unbind(dim=1)
        inputs = self._on_device(inputs)
        if "logits_to_keep" in inspect.signature(self._network.forward).parameters:
            inputs["logits_to_keep"], positions = torch.unique(positions, return_inverse=True)
        logits: torch.Tensor = self._network(**inputs, use_cache=False).logits  # (rows, positions, vocabulary)
        return logits[rows, positions].float().log_softmax(dim=-1).cpu()

    def _generate(self, capped: CappedProcessor, requests: Sequence[Request]) -> list[Prediction]:
        inputs = encode(capped, requests, "left")
        output = self._network.generate(**self._on_device(inputs), max_new_tokens=requests[0].max_new_tokens)
        replies = output[:, inputs["input_ids"].shape[1] :].tolist()
        predictions = []
        for reply, image_tokens in zip(replies, self._image_tokens(inputs), strict=True):
            end = next((index for index, token in enumerate(reply) if token in self._stops), None)
            text = self._tokenizer.decode(reply[:end], skip_special_tokens=True).strip()
            predictions.append(Prediction(text=text, truncated=end is None, image_tokens=image_tokens))
        return predictions

    def _image_tokens(self, inputs: Inputs) -> list[int | None]:
        token = getattr(self._network.config, "image_token_id", None)
        if token is None:  # the model takes its images by cross-attention
            return [None] * len(inputs["input_ids"])
        return list((inputs["input_ids"] == token).sum(dim=1).tolist())

    def _on_device(self, inputs: Inputs) -> Inputs:
        return dict(transformers.BatchFeature(inputs).to(device=self._network.device, dtype=self._network.dtype))
