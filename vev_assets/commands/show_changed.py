"""`vev show --broken A B` and `--fixed A B` list the items on which two checkpoints' scores differ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vev_assets.benchmarks import canonical
from vev_assets.config.home import Home
from vev_assets.core.errors import Failure, VevError, suggest
from vev_assets.core.names import counted, listed, n_of
from vev_assets.core.progress import Log
from vev_assets.pipeline.analysis.changed_items import find_changes, item_lines
from vev_assets.pipeline.analysis.evidence import plan_pair
from vev_assets.pipeline.analysis.verdicts import uncounted_tasks
from vev_assets.pipeline.runner.update import Launcher, load_or_evaluate
from vev_assets.report.blocks import Block, titled_list
from vev_assets.report.examples import BROKEN, ItemLine
from vev_assets.report.schema import FORMAT
from vev_assets.report.sections import items


@dataclass(frozen=True)
class ChangedItems:
    kind: str
    against: str
    checkpoint: str
    lines: Sequence[ItemLine]
    left_out: Sequence[str]  # the benchmarks that are not listed, each with its reason
    failures: Sequence[Failure]
    is_of_one_benchmark: bool

    def to_json(self) -> dict[str, Any]:
        rows = [
            {"benchmark": line.benchmark, "id": line.id, "categories": line.categories, "question": line.question}
            | {"answer": line.answer, "before": line.answers[0], "after": line.answers[1]}
            for line in self.lines
        ]
        about = {"kind": self.kind, "checkpoint": self.checkpoint, "against": self.against}
        return {"format": FORMAT, **about, "left_out": self.left_out, "items": rows}

    def page(self) -> list[Block]:
        verb, count = "broke" if self.kind == BROKEN else "fixed", counted(len(self.lines), "item")
        by_task = Counter(line.benchmark for line in self.lines)
        if self.is_of_one_benchmark and len(by_task) > 1:  # Its tasks may share items, so their counts do not add up.
            count = listed([f"{counted(number, 'item')} on {label}" for label, number in by_task.items()])
        return [
            *([items.table(self.lines, [self.against, self.checkpoint])] if self.lines else []),
            f"Against {self.against}, {self.checkpoint} {verb} {count}. As in the verdict, no flagged item counts.",
            *titled_list("Not listed:", self.left_out),
        ]


def changed_items(
    home: Home, log: Log, launch: Launcher, kind: str, names: Sequence[str], benchmark: str | None
) -> ChangedItems:
    """Whatever either checkpoint lacks is evaluated first, so that the list is that of `vev compare`."""
    if names[0] == names[1]:
        raise VevError(f"Both sides are {names[0]}. Name two checkpoints.")
    results = load_or_evaluate(home, log, names, launch)
    plan, sides, lines, left_out = results.plan, [results.evaluations[name] for name in names], list[ItemLine](), []
    if not (tasks := plan.tasks_of(benchmark) or plan.tasks_of(canonical(benchmark)) if benchmark else plan.tasks):
        raise VevError(f"{benchmark!r} is not among the run's benchmarks. {suggest(benchmark or '', plan.benchmarks)}")
    uncounted, is_comparable = {} if benchmark else uncounted_tasks(results, *sides), False
    for task in tasks:
        if changes := find_changes(results, task, *sides):
            rows = {row: found for row, found in sorted(changes.kinds().items()) if found == kind}
            is_comparable = True
            if why := uncounted.get(task.label):
                remedy = f"`vev show {task.name} --{kind} A B` lists its {counted(len(rows), f'{kind} item')}."
                left_out.append(f"{task.label} is not in the overall verdict, since {why}. {remedy}")
            else:
                lines += item_lines(results, task, sides, [rows])
                if not (asked := results.asked(task, *sides)).all():
                    unasked = n_of(int((~asked).sum()), len(asked))
                    left_out.append(f"{task.label}: {unasked} items were not asked, since a quick run stopped early.")
        else:
            pair = plan_pair(results, task, *sides)
            why = pair.refusal or pair.exemption or "no item is scored for both and flagged for neither"
            left_out.append(f"{task.label}: {why}.")
    if not is_comparable:
        raise VevError(" ".join(["The two cannot be compared.", *left_out]))
    return ChangedItems(kind, names[0], names[1], lines, left_out, results.failures, bool(benchmark))
