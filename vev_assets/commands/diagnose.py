"""`vev diagnose` asks a checkpoint a sample of each benchmark without the image, and with the options rotated."""

from collections.abc import Sequence

from vev_assets.commands.naming import current_plan, seeds_named
from vev_assets.config.home import Home
from vev_assets.core.errors import Failure, VevError
from vev_assets.pipeline.analysis.controls import sampled_answer_shares
from vev_assets.pipeline.analysis.diagnoses import diagnose
from vev_assets.pipeline.runner.selection import Selection
from vev_assets.pipeline.runner.update import Launcher
from vev_assets.report.diagnostics import AnswerShares, Diagnosis


def diagnose_named(
    home: Home, launch: Launcher, name: str, benchmarks: Sequence[str], size: int | None
) -> tuple[str, list[Diagnosis], list[AnswerShares], list[Failure]]:
    """Return the named checkpoint, its rows, its answers and the failures. A run stands for its last save."""
    plan = current_plan(home)
    checkpoint, *others = seeds_named(plan, name)
    if others:
        raise VevError(f"{name} stands for several checkpoints. Name one, such as {checkpoint}.")
    size = size or plan.settings.diagnose.items
    selection = Selection(("variants",), tuple(benchmarks) or None, (checkpoint,), sample=size)
    selection.require_known(plan)
    results = launch(selection)
    side = results.evaluations[checkpoint]
    answers = list(sampled_answer_shares(results, side))
    return checkpoint, list(diagnose(results, side)), answers, results.failures_of(selection.assets)
