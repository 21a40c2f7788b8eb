"""Remember what was made of a short text, since answers, options and numbers come up again and again."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST, _TEXTS = 300, 4096


def remembered(function: Callable[Concatenate[str, P], R]) -> Callable[Concatenate[str, P], R]:
    """Cache a pure function of a text, whose result must never be changed. A long text is not kept."""
    cached: Callable[..., R] = lru_cache(_TEXTS)(function)

    @wraps(function)
    def call(text: str, /, *arguments: P.args, **options: P.kwargs) -> R:
        return (cached if len(text) <= _LONGEST else function)(text, *arguments, **options)

    return call
