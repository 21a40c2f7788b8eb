"""Choose the tasks that the overall mean of a comparison is made of."""

from collections.abc import Iterable
from typing import TypeVar

from vev_assets.pipeline.plan import Plan, Task

T = TypeVar("T")


def in_the_mean(plan: Plan, parts: Iterable[tuple[Task, int, T]]) -> list[tuple[float, T]]:
    """Given each part with its task and its number of items, return those that count, each with its weight.

    A benchmark under several protocols counts once, by the one with the most items.
    """
    largest = {task.name: (plan.weight(task), part) for task, _, part in sorted(parts, key=lambda sized: sized[1])}
    return [(weight, part) for weight, part in largest.values() if weight]
