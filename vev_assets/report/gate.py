"""The one gate, which serves `--fail-on`, the `not_worse` check and the sensor. It passes only on evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from vev_assets.report.diagnostics import CAUSE_NAMES, Cause
from vev_assets.report.schema import Comparison, Effect, Report


class Outcome(IntEnum):
    """Each value is the exit code. A wrong command line has 2."""

    PASSED = 0
    CANNOT_JUDGE = 1
    MET = 3


@dataclass(frozen=True)
class Gate:
    """Holds what the gate found, each finding as a sentence."""

    worse: Sequence[str]
    obstacles: Sequence[str]
    unclear: Sequence[str]

    def outcome(self, fail_on: str = "worse") -> tuple[Outcome, list[str]]:
        """Return the outcome and its reasons. A worse checkpoint fails, whatever else could not be judged."""
        if self.worse:
            return Outcome.MET, [*self.worse, *self.obstacles]
        if self.obstacles:
            return Outcome.CANNOT_JUDGE, list(self.obstacles)
        return (Outcome.MET, list(self.unclear)) if self.unclear and fail_on == "unclear" else (Outcome.PASSED, [])


def gate_on(comparisons: Sequence[Comparison], obstacles: Sequence[str] = ()) -> Gate:
    worse, blocking, unclear = list[str](), list(obstacles), list[str]()
    for pair in comparisons:
        if tasks := pair.tasks_that_are("worse"):
            worse.append(f"{pair.checkpoint} is worse than {pair.against} on {tasks}.")
        elif pair.overall.verdict == "worse":
            worse.append(f"{pair.checkpoint} is worse than {pair.against} overall.")
        worse += [
            f"{CAUSE_NAMES[Cause(cause)].capitalize()} explains the loss of {pair.checkpoint} on {verdict.label}."
            for verdict in pair.verdicts[1:]
            for cause in verdict.explained_by
            if verdict.verdict == "worse"
        ]
        if pair.overall.verdict == "unclear":
            unclear.append(f"{pair.checkpoint} is not clearly better than {pair.against}.")
        elif pair.overall.may_be_prior:
            unclear.append(f"The gain of {pair.checkpoint} over {pair.against} may be {CAUSE_NAMES[Cause.PRIOR]}.")
        blocking += [f"{pair.checkpoint} against {pair.against}: {why}" for why in pair.texts(Effect.REFUSAL)]
        blocking += pair.texts(Effect.OBSTACLE)
    return Gate(list(dict.fromkeys(worse)), list(dict.fromkeys(blocking)), unclear)


def gate_of(report: Report) -> Gate:
    """Return the gate on the newest save of every watched run, against the one before it and the baseline."""
    if not (report.on_the_judged or report.obstacles):
        return gate_on([], ["There is nothing to compare yet."])
    return gate_on(report.on_the_judged, report.obstacles)
