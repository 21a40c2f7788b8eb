"""The section on which answers the checkpoints give to closed questions."""

from collections.abc import Iterator, Sequence

from vev_assets.core.names import task_label
from vev_assets.report.blocks import Block, Heading, Noted, Table
from vev_assets.report.diagnostics import AnswerShares
from vev_assets.report.formatting import number, with_interval

_SHOWN = 5  # labels in a cell
_LEGEND = (
    "Chosen and gold are each answer's share of all multiple-choice or yes/no questions, in percent. Commonest is what "
    "always giving the commonest gold answer would score. The prior is a model's liking for certain answers. Without "
    "it, a model that ignores the question scores what an even guess does, however the gold is spread."
)


def section(rows: Sequence[AnswerShares]) -> Iterator[Block]:
    if rows:
        header = ["benchmark", "checkpoint", "n", "chosen", "gold", "commonest", "accuracy", "without the prior"]
        yield from (Heading("Answers to closed questions"), Table(header, list(map(_cells, rows))), _LEGEND)


def _cells(row: AnswerShares) -> list[str]:
    by_use = sorted(range(len(row.labels)), key=lambda index: -row.chosen[index] - row.gold[index])

    def spread(shares: Sequence[float]) -> str:
        parts = [f"{row.labels[index]} {100 * shares[index]:.0f}" for index in sorted(by_use[:_SHOWN])]
        return ", ".join([*parts, *(["..."] if by_use[_SHOWN:] else [])])

    debiased = row.debiased_accuracy
    return [
        task_label(row.benchmark, row.suite),
        row.checkpoint,
        f"{row.n:,}",
        Noted(spread(row.chosen), ["collapsed"] if row.collapsed_onto else []),
        spread(row.gold),
        f"{number(row.commonest_accuracy, 'rate')} ({row.commonest})",
        number(row.accuracy, "rate"),
        "the gold never varies" if debiased is None else with_interval(debiased, row.low, row.high, "rate"),
    ]
