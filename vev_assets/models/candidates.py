"""From candidate answers to the tokens whose probabilities are theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vev_assets.core.errors import VevError

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Readout:
    """What to feed after a prompt, and what to read, to get the probability of each candidate.

    A spelling of several tokens needs all but its last in the input. `stems` are the fewest such additions that
    serve every spelling, one sequence each. Letters, Yes and No need one: it is empty, or a lone space token.
    """

    spellings: tuple[tuple[Tokens, ...], ...]  # by candidate
    stems: tuple[Tokens, ...]

    def stem_of(self, spelling: Tokens) -> int:
        return next(index for index, stem in enumerate(self.stems) if stem[: len(spelling) - 1] == spelling[:-1])


def plan_readout(tokenizer: Any, candidates: Sequence[str]) -> Readout:
    spellings = tuple(_spellings(tokenizer, candidate) for candidate in candidates)
    every = [spelling for own in spellings for spelling in own]
    if not all(spellings) or len(set(every)) < len(every):
        raise VevError(f"The tokenizer cannot tell the candidates {', '.join(candidates)} apart.")
    needed = {spelling[:-1] for spelling in every}
    stems = [stem for stem in needed if not any(other != stem and other[: len(stem)] == stem for other in needed)]
    return Readout(spellings, tuple(sorted(stems)))


def continuation(tokenizer: Any, text: str) -> Tokens:
    """The tokens of `text` in the middle of a sequence. SentencePiece would put a space before it on its own."""
    anchor = tokenizer.encode("\n", add_special_tokens=False)
    tokens = tokenizer.encode("\n" + text, add_special_tokens=False)
    if tokens[: len(anchor)] == anchor:
        return tuple(tokens[len(anchor) :])
    return tuple(tokenizer.encode(text, add_special_tokens=False))


def _spellings(tokenizer: Any, candidate: str) -> tuple[Tokens, ...]:
    """With and without a space before. A word also in lower and upper case; a label never, since "a" is a word."""
    cases = [candidate] if candidate.isupper() else [candidate, candidate.lower(), candidate.upper()]
    found = []
    for case in cases:
        for text in (case, " " + case):
            tokens = continuation(tokenizer, text)
            costs_a_sequence = bool(tokenizer.decode(tokens[:-1]).strip())
            if tokens and tokenizer.unk_token_id not in tokens and (case == candidate or not costs_a_sequence):
                found.append(tokens)
    return tuple(dict.fromkeys(found))
