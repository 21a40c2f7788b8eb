"""The section on the variants: without the image, and with the options rotated."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import n_of
from vev_assets.report.blocks import Block, Bullets, Heading, Table, titled_list
from vev_assets.report.diagnostics import Diagnosis
from vev_assets.report.formatting import with_interval

_SIGHT = {"accuracy": "accuracy", "blind_accuracy": "blind", "gain": "gain from seeing"}
_LEAKAGE = {"language_model_accuracy": "its accuracy", "leakage": "leakage"}
_ORDER = {"unrotated_accuracy": "as given", "circular_accuracy": "circular", "consistency": "consistency"}


def section(rows: Sequence[Diagnosis]) -> Iterator[Block]:
    if not rows:
        return
    yield Heading("Does it look, and does it read the options?")
    yield "These figures are on a sample, in percent, with 95% intervals. They enter no verdict."
    if findings := [f"{row.checkpoint} on {row.label}: {text}" for row in rows for text in row.findings]:
        yield Bullets(findings)
    yield from (Heading("Without the image", 3), "An item needs the image if the checkpoint gets it wrong blind.")
    sight = [[*_start(row), n_of(row.n, row.total), *_cells(row, *_SIGHT), _needing(row)] for row in rows]
    yield Table(["benchmark", "checkpoint", "items", *_SIGHT.values(), "where the image is needed"], sight)
    if leakage := [[*_start(row), row.language_model, *_cells(row, *_LEAKAGE)] for row in rows if row.language_model]:
        yield "Leakage is how much better the checkpoint does blind than the language model that it was built on."
        yield Table(["benchmark", "checkpoint", "language model", *_LEAKAGE.values()], leakage)
    if order := [[*_start(row), _rotated(row), *_cells(row, *_ORDER)] for row in rows if row.n_rotated]:
        yield Heading("With the options rotated", 3)
        yield "Circular accuracy needs the right option in every rotation, and consistency the same option."
        yield Table(["benchmark", "checkpoint", "rotated", *_ORDER.values()], order)
    yield from titled_list("On these figures:", _warnings(rows))


def _start(row: Diagnosis) -> list[str]:
    return [row.label + ("" if row.metric == "accuracy" else f", {row.metric}"), row.checkpoint]


def _cells(row: Diagnosis, *names: str) -> Iterator[str]:
    for name in names:
        value, low, high = (getattr(row, name + end) for end in ("", "_low", "_high"))
        unit = "rate" if name in _ORDER else row.unit
        yield "" if value is None else with_interval(value, low, high, unit, signed=name == "gain")


def _needing(row: Diagnosis) -> str:
    (figure,) = _cells(row, "accuracy_needing_image")
    return figure and f"{figure} on {row.n_needing_image:,}"


def _rotated(row: Diagnosis) -> str:
    return n_of(row.n_rotated, row.n_rotated + row.n_not_rotated)


def _warnings(rows: Sequence[Diagnosis]) -> list[str]:
    """Return each warning once, and name its checkpoints unless it holds for all."""
    names, everyone = dict[tuple[str, str], list[str]](), {row.checkpoint for row in rows}
    for row in rows:
        for text in row.warnings:
            names.setdefault((row.label, text), []).append(row.checkpoint)
    return [
        f"{label}: {text}" if set(checkpoints) == everyone else f"{', '.join(checkpoints)} on {label}: {text}"
        for (label, text), checkpoints in names.items()
    ]
