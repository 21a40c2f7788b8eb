"""What the user has changed in how a model is asked, and the conversation that results."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vev_assets.core.errors import excerpt
from vev_assets.core.images import ImageRef
from vev_assets.core.items import Item
from vev_assets.core.requests import Sampling, Turn
from vev_assets.prompts.templates import HINT, OPTIONS, PROMPT, QUESTION, fill, placeholders

Part = str | ImageRef

# A false alarm only has the model write its answer, while a miss would score it on a token that is no answer.
_ASKS_TO_REASON = re.compile(
    r"think|thought|reason|step.by.step|in steps|explain|explanation|justif|rationale|analy[sz]|deliberat|reflect"
    r"|work (?:it )?(?:out|through)|your work|describe|\bthen\b|before (?:you )?answer|final answer|boxed|<answer"
    r"|思考|推理|逐步|一步|分析|解释",
    re.IGNORECASE,
)
_NOT_TO_REASON = re.compile(
    r"\b(?:do not|don't|no)(?: (?:give|add|provide|include|show|any|an?|your))* (?:expla|reason|justif|think)\w*",
    re.IGNORECASE,
)
_NAMES = {"template": "template", "system": "system prompt", "examples": "examples from"}
_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "seed")


@dataclass(frozen=True)
class Question:
    """An item, with what a template may take from its row."""

    item: Item
    images: Sequence[ImageRef]
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Prompting:
    templates: tuple[str, ...] = ()  # Each one's {prompt} is what the one before gives.
    system: str | None = None
    examples: str | None = None  # the path of their table, as it is set
    thinking: bool = False
    always_thinks: bool = False  # Its chat template opens the thoughts, whatever is set.
    sampling: Sampling | None = None
    example_turns: tuple[Turn, ...] = ()
    is_blind: bool = False  # No turn has its images, not even a worked example.

    @property
    def thinks(self) -> bool:
        return self.thinking or self.always_thinks

    @property
    def asks_to_reason(self) -> bool:
        """Return whether its wording, or the example of a reply, has the model write before it answers."""
        texts = [_NOT_TO_REASON.sub("", text) for text in (*self.templates, self.system or "")]
        replies = (str(turn.parts[0]) for turn in self.example_turns if turn.role == "assistant")
        return any(map(_ASKS_TO_REASON.search, texts)) or any(len(reply.split()) > 5 for reply in replies)

    @property
    def settings(self) -> dict[str, Any]:
        """Return what differs from the standard, under the names of vev.toml."""
        sampling = {key: getattr(self.sampling, key) for key in _SAMPLING_KEYS} if self.sampling else {}
        texts = {"template": list(self.templates), "system": self.system, "examples": self.examples}
        chosen = {**texts, "thinking": self.thinking, "always_thinks": self.always_thinks, **sampling}
        return {key: value for key, value in chosen.items() if value and (key, value) != ("top_p", 1)}

    def conversation(self, question: Question) -> tuple[Turn, ...]:
        system = [Turn("system", (self.system,))] if self.system else []
        turns = *system, *self.example_turns, self.user_turn(question)
        return tuple(map(Turn.without_images, turns)) if self.is_blind else turns

    def user_turn(self, question: Question) -> Turn:
        """Return the question's turn. Its images come first, unless the benchmark puts them among the words."""
        item, images = question.item, question.images
        parts: Sequence[Part] = [part if isinstance(part, str) else images[part] for part in item.parts]
        if not self.templates:
            return Turn("user", tuple(parts) or (*images, item.prompt))
        listed = "\n".join(f"{label}. {text}" for label, text in item.options.items())
        fields, parts = {**question.columns, QUESTION: item.question, OPTIONS: listed}, parts or [item.prompt]
        hint = question.columns.get(HINT, "")
        with_hint = (
            {QUESTION: f"{hint}\n{item.question}"} if hint and hint in item.prompt.replace(item.question, "") else {}
        )
        for template in self.templates:
            parts = fill(template, fields if HINT in placeholders(template) else fields | with_hint, parts)
        is_interleaved = item.parts and all(PROMPT in placeholders(template) for template in self.templates)
        return Turn("user", _join_texts(parts if is_interleaved else [*images, *parts]))


def describe_prompting(settings: Mapping[str, Any]) -> list[str]:
    """Return a short phrase for each of a `Prompting`'s settings."""
    texts = {**settings, "template": " in ".join(settings.get("template", ()))}
    phrases = [
        f"{name} {excerpt(' '.join(texts[key].split()), 48)!r}" for key, name in _NAMES.items() if texts.get(key)
    ]
    if settings.get("thinking") or settings.get("always_thinks"):
        phrases.append("thinking")
    if sampling := [f"{key} {settings[key]:g}" for key in _SAMPLING_KEYS if key in settings]:
        phrases.append(f"sampling at {', '.join(sampling)}")
    return phrases


def describe_difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> str | None:
    """Return how the second settings differ from the first, if they do."""
    keys = [key for key in {**first, **second} if first.get(key) != second.get(key)]
    old, new = (describe_prompting({key: side[key] for key in keys if key in side}) for side in (first, second))
    return f"{', '.join(new) or 'the standard'} against {', '.join(old) or 'the standard'}" if keys else None


def _join_texts(parts: Sequence[Part]) -> tuple[Part, ...]:
    joined = list[Part]()
    for part in filter(None, parts):
        if joined and isinstance(part, str) and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return tuple(joined)
