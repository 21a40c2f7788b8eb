"""How figures and their labels are written: fractions in percent, points and plain numbers as they are."""

from dataclasses import replace

from vev_assets.core.names import n_of
from vev_assets.report.blocks import Noted
from vev_assets.report.schema import Result, stopped_note


def number(value: float, unit: str, *, signed: bool = False) -> str:
    if unit == "number":
        return format(value, "+z.3f" if signed else "z.3f")
    return format(value if unit == "points" else 100 * value, "+z.1f" if signed else "z.1f")


def with_interval(value: float, low: float | None, high: float | None, unit: str, *, signed: bool = False) -> str:
    text = number(value, unit, signed=signed)
    if low is not None and high is not None:
        text += f" [{number(low, unit, signed=signed)}, {number(high, unit, signed=signed)}]"
    return text + (" points" if unit == "points" else "")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def byte_size(count: int | None) -> str:
    if count is None:
        return "?"
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


ASTERISK = "An asterisk marks overlap with the checkpoint's training data, found or declared."
CALIBRATION = {
    "ece": "ECE",
    "brier": "Brier",
    "log_loss": "log loss",
    "accuracy_at_coverage": "accuracy at coverage",
    "temperature": "temperature",
    "scaled_ece": "ECE when scaled",
}


def row_label(result: Result, mark: str = "") -> str:
    return result.benchmark + mark + (f" ({n_of(result.items, result.total)})" if result.items < result.total else "")


def cell(result: Result | None, *, signed: bool = False, scored: int | None = None, labelled: bool = False) -> str:
    """Return a figure with its caveats. One that is `labelled` by `row_label` does not repeat its count of items."""
    if result is None:
        return ""
    figure = with_interval(result.value, result.low, result.high, result.unit, signed=signed)
    if labelled and result.note:
        result = replace(result, note=result.note.removeprefix(stopped_note(result.items, result.total)).lstrip("; "))
    return Noted(figure, notes_on(result, scored))


def notes_on(result: Result, scored: int | None = None) -> list[str]:
    """Return a figure's caveats. `scored` counts the scored items of its subset, if the subset is not "all"."""
    scored = scored or (result.items - result.unscored if result.subset == "all" else 0)
    is_partial = result.metric in CALIBRATION and result.n < scored
    partial = f"{n_of(result.n, scored)} have probabilities" if is_partial else None
    coverage = f"incomplete: {n_of(result.items - result.unscored, result.items)} scored" if result.unscored else None
    judge = result.judge and f"judge: {result.judge.rpartition('/')[2]}"
    return [note for note in (coverage, partial, result.note, judge) if note]
