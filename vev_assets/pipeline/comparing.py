"""`vev compare`: bring two checkpoints up to date, and judge them."""

from contextlib import suppress

from vev_assets.core.errors import Failure, VevError, suggest
from vev_assets.pipeline.evaluation import Evaluation, evaluate, if_fresh
from vev_assets.pipeline.locating import running_order
from vev_assets.pipeline.lock import in_turn
from vev_assets.pipeline.preparation import prepare
from vev_assets.pipeline.verdicts import compare
from vev_assets.pipeline.workspace import Workspace
from vev_assets.report.contents import Comparison


def compare_named(workspace: Workspace, first: str, second: str) -> tuple[Comparison, list[Failure]]:
    """It waits for another run only if it has a model to run itself."""
    with suppress(VevError):
        onlooker = Workspace(workspace.home, looking_only=True)
        roster = onlooker.plan.roster
        if {first, second} <= roster.entries.keys() - roster.waiting.keys() and not prepare(onlooker).failures:
            onlooker.looking_only = False  # the verdict itself may be stored, beside any other run
            if (before := if_fresh(onlooker, first)) and (after := if_fresh(onlooker, second)):
                return _compared(onlooker, before, after)
    with in_turn(workspace.home, workspace.say):
        for name in (first, second):
            _require(workspace, name)
        done = {name: evaluate(workspace, name) for name in running_order(workspace, (first, second))}
        return _compared(workspace, done[first], done[second])


def _require(workspace: Workspace, name: str) -> None:
    roster = workspace.plan.roster
    if name not in roster.entries:
        if why := roster.waiting.get(name) or roster.given_up.get(name):
            raise VevError(f"{name} has no results: {why}")
        raise VevError(f"{name!r} is no checkpoint in {workspace.home.settings}. {suggest(name, roster.entries)}")


def _compared(workspace: Workspace, first: Evaluation, second: Evaluation) -> tuple[Comparison, list[Failure]]:
    is_previous = first.checkpoint == next(workspace.plan.roster.previous(second.checkpoint), None)
    is_baseline, verdicts = first.checkpoint == workspace.plan.baseline, compare(workspace, first, second)
    failures = list(dict.fromkeys([*prepare(workspace).failures, *first.failures, *second.failures]))
    return Comparison(second.checkpoint, first.checkpoint, is_previous, is_baseline, verdicts), failures
