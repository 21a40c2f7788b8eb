"""Let what the controls find bear on a verdict: take it away, or name the cause beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vev_assets.core.items import Kind
from vev_assets.pipeline.analysis.controls import SKEW, Measured, measure, was_tested
from vev_assets.pipeline.plan import Task
from vev_assets.pipeline.results import Evaluation, Results
from vev_assets.pipeline.scores.answers import LEAST_ITEMS, AnswerSummary
from vev_assets.report.diagnostics import CAUSE_NAMES, Cause
from vev_assets.report.schema import Doubt, Effect, Verdict
from vev_assets.stats.controls import STRICT, Split
from vev_assets.stats.intervals import LEVEL
from vev_assets.suites import OVERALL

_REMEDY = "Judge it on items whose gold is spread evenly over the answers"
_UNTOLD = "the gold hardly varies, so a liking for that answer cannot be told from a real gain"
_NEW_COLLAPSE = 0.25  # of the items whose gold is another
_KEPT = ("benchmark", "suite", "flagged", "unscored", "notes")  # of a verdict that is taken away


def with_causes(results: Results, first: Evaluation, second: Evaluation, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return the verdicts, the overall one first, as the controls leave them."""
    return _judge_all(results, first, second, verdicts, measure(results, first, second, [*map(was_tested, verdicts)]))


def find_causes(results: Results, first: Evaluation, second: Evaluation) -> list[Verdict]:
    """Return what the controls would say of two checkpoints, with Student's test in place of their verdicts."""
    keys = [(OVERALL, None), *(task.key for task in results.plan.tasks)]
    found = measure(results, first, second, [True] * len(keys))
    verdicts = [
        Verdict(*key, verdict=part.whole.word(len(keys) - 1 if at else 1) if part else None)
        for at, (key, part) in enumerate(zip(keys, found, strict=True))
    ]
    return _judge_all(results, first, second, verdicts, found)


def may_be_the_prior(results: Results, first: Evaluation, second: Evaluation, verdicts: Sequence[Verdict]) -> bool:
    """Tell whether a sample's overall gain is not yet shown to be more than a liking for some answer."""
    found = measure(results, first, second, [*map(was_tested, verdicts)])[0]
    if not found or not any(cell.scores.answers for cell in second.cells.values()):
        return False
    prior, skew = found.splits.get(Cause.PRIOR), found.splits.get(SKEW)
    return not (
        skew and (skew.left.is_clear(1, STRICT) or (prior and prior.left.is_clear(1, STRICT) and not prior.is_halved))
    )


def _judge_all(
    results: Results,
    first: Evaluation,
    second: Evaluation,
    verdicts: Sequence[Verdict],
    found: Sequence[Measured | None],
) -> list[Verdict]:
    tasks = results.plan.tasks
    shifts = [_describe_shift(task, first, second) for task in tasks]
    by_task = [_judge(*parts) for parts in zip(verdicts[1:], found[1:], shifts, strict=True)]
    named = [
        (task, shift, verdict)
        for task, shift, verdict in zip(tasks, shifts, by_task, strict=True)
        if (Cause.PRIOR in verdict.explained_by or verdict.may_be_prior) and results.plan.weight(task)
    ]
    overall = _judge(
        verdicts[0], found[0], next((f"on {task.label}, {shift}" for task, shift, _ in named if shift), None)
    )
    void = next((verdict for *_, verdict in named if verdict.reason), None)
    if void and overall.verdict in ("better", "unclear") and not (overall.verdict == "better" and _holds(found[0])):
        overall = _without_verdict(overall, f"on {void.label}, {void.reason}")
    if by_task[1:] or not (overall.explained_by or overall.notes != verdicts[0].notes):
        notes = [
            f"on {new.label}, {note}"
            for old, new in zip(verdicts[1:], by_task, strict=True)
            for note in new.notes[len(old.notes) :]
        ]
        overall = replace(overall, notes=[*overall.notes, *notes])
    return [overall, *by_task]


def _holds(mean: Measured | None) -> bool:
    """Return whether the overall gain is clear without the prior too."""
    return bool(mean and Cause.PRIOR in mean.splits and mean.splits[Cause.PRIOR].left.is_clear(1))


def _without_verdict(verdict: Verdict, why: str) -> Verdict:
    kept = {name: value for name, value in vars(verdict).items() if name in _KEPT or name.startswith("probability")}
    return Verdict(**kept, reason=why, explained_by=[Cause.PRIOR.value])


def collapse_warnings(task: Task, side: Evaluation) -> Iterator[str]:
    yield from (_describe_collapse(task, side, answers) for answers in _collapses(task, side))


def collapse_doubts(results: Results, first: Evaluation, second: Evaluation) -> Iterator[Doubt]:
    """Yield where the second has collapsed onto one answer. That stops a gate, unless the first was much the same."""
    for task in (task for task in results.tasks_of(second) if task.key in first.cells):
        earlier = {answers.kind: answers for answers in first.cells[task.key].scores.answers}
        for answers in _collapses(task, second):
            label, old = answers.collapsed_onto or "", earlier.get(answers.kind)
            if old and old.collapsed_onto != label and _is_far_above(answers, old, label):
                yield Doubt(Effect.OBSTACLE, _describe_collapse(task, second, answers), task.label)
        for answers in second.cells[task.key].scores.answers:
            old, label = earlier.get(answers.kind), answers.commonest
            is_unseen = answers.n >= LEAST_ITEMS and answers.commonest_accuracy == answers.accuracy == 1
            if is_unseen and old and old.accuracy < 1 - _NEW_COLLAPSE:  # It would look the same if it had collapsed.
                text = f"{second.checkpoint} on {task.label}: it always answers {label}, and {_UNTOLD}. {_REMEDY}."
                yield Doubt(Effect.OBSTACLE, text, task.label)


def _is_far_above(new: AnswerSummary, old: AnswerSummary, label: str) -> bool:
    """Return whether the new side gives the label much more often, or else knows much less."""
    has_unlearnt = (new.high or 1) < (old.low or 0)
    return new.share_of(label) - old.share_of(label) >= _NEW_COLLAPSE * (1 - _gold_share(new, label)) or has_unlearnt


def _collapses(task: Task, side: Evaluation) -> list[AnswerSummary]:
    return [answers for answers in side.cells[task.key].scores.answers if answers.collapsed_onto]


def _gold_share(answers: AnswerSummary, label: str) -> float:
    return answers.gold[answers.labels.index(label)]


def _describe_collapse(task: Task, side: Evaluation, answers: AnswerSummary) -> str:
    label, kind = answers.collapsed_onto or "", "yes/no" if answers.kind == Kind.NOUL else "multiple-choice"
    return (
        f"{side.checkpoint} on {task.label}: it has collapsed onto one answer. It answers {label} to "
        f"{answers.share_of(label):.0%} of the {kind} questions, where the gold is {label} on "
        f"{_gold_share(answers, label):.0%}."
    )


def _describe_shift(task: Task, first: Evaluation, second: Evaluation) -> str | None:
    """Return a clause on the label whose share of the answers has changed most."""
    cells = [side.cells[task.key].scores.answers if task.key in side.cells else [] for side in (first, second)]
    shifts = [
        (round(new.n * abs(new.share_of(label) - old.share_of(label))), share, label, old, new)
        for old in cells[0]
        for new in cells[1]
        if old.kind == new.kind
        for label, share in zip(new.labels, new.gold, strict=True)
    ]
    if not shifts:
        return None
    _, gold, label, old, new = max(shifts, key=lambda shift: shift[:2])
    shares = f"from {old.share_of(label):.0%} to {new.share_of(label):.0%}"
    return f"{label} went {shares} of the answers, and is {gold:.0%} of the gold"


def _judge(verdict: Verdict, found: Measured | None, shift: str | None) -> Verdict:
    if not found:
        return verdict
    if change := found.probability:
        low, high = change.interval()
        verdict = replace(verdict, probability_change=change.value, probability_low=low, probability_high=high)
    if why := why_void(verdict.verdict, found):
        return _without_verdict(verdict, f"{why}{_in_brackets(shift)}. {_REMEDY}")
    if verdict.verdict == "better" and found.is_untold:  # With one gold, even a perfect model could show no more.
        verdict = replace(verdict, notes=[*verdict.notes, _UNTOLD], may_be_prior=True)
    sign = {"better": 1, "worse": -1}.get(verdict.verdict or "", 0)
    for cause in (Cause.PRIOR, Cause.BLIND):
        if (split := found.splits.get(cause)) and split.extent and sign == split.sign:
            note = _explains(cause, split) + _in_brackets(shift if cause is Cause.PRIOR else None)
            verdict = replace(verdict, notes=[*verdict.notes, note], explained_by=[*verdict.explained_by, cause.value])
    if Cause.PRIOR not in verdict.explained_by and (split := suspected_prior(verdict.verdict, found)):
        note = (
            f"{CAUSE_NAMES[Cause.PRIOR]} may explain the gain of {100 * split.whole.value:+z.1f} points, "
            f"which leaves {_left(split)}{_in_brackets(shift)}, but the items are too few to be sure"
        )
        verdict = replace(verdict, notes=[*verdict.notes, note], may_be_prior=True)
    return verdict


def suspected_prior(word: str | None, found: Measured) -> Split | None:
    """Return the control that takes most of a gain on a skewed gold, and leaves nothing clear, however noisy it is."""
    prior, skew = found.splits.get(Cause.PRIOR), found.splits.get(SKEW)
    if not (word == "better" and prior and skew) or prior.left.is_clear(1):
        return None
    is_paid_for = skew.explained.value >= skew.whole.value / 4 > 0
    return next((split for split in (prior, skew) if is_paid_for and split.is_halved), None)


def why_void(word: str | None, found: Measured) -> str | None:
    """Return why the prior leaves no verdict. A loss always stands, and so does a gain that an even gold would show."""
    if word == "better" and found.is_untold and not found.has_one_gold:
        return _UNTOLD
    prior, skew = found.splits.get(Cause.PRIOR), found.splits.get(SKEW)
    if not (prior and skew):
        return None
    is_mostly_gone = skew.left.value <= skew.whole.value / 4  # Weaker evidence then does.
    is_paid_for = (
        skew.sign > 0
        and skew.is_halved
        and ((skew.is_cause(LEVEL) and is_mostly_gone) or skew.is_cause() or prior.is_cause())
    )
    has_learnt = prior.left.is_clear(1) and (skew.left.is_clear(1) or not prior.is_halved)
    if word == "better" and is_paid_for and not has_learnt:
        return _explains(Cause.PRIOR, prior if prior.is_halved else skew)
    if word == "unclear" and skew.hides_a_loss and prior.left.is_clear(-1):
        return f"{CAUSE_NAMES[Cause.PRIOR]} hides a loss of {_left(prior)} points"
    return None


def _explains(cause: Cause, split: Split) -> str:
    what = f"the {'gain' if split.sign > 0 else 'loss'} of {100 * split.whole.value:+z.1f} points"
    what = f"most of {what}" if split.left.is_clear(split.sign) else what
    finding = (
        f"{what} is there without the image too" if cause is Cause.BLIND else f"{CAUSE_NAMES[cause]} explains {what}"
    )
    return f"{finding}, which leaves {_left(split)}"


def _left(split: Split) -> str:
    return "{:+z.1f} [{:+z.1f}, {:+z.1f}]".format(*(100 * x for x in (split.left.value, *split.left.interval())))


def _in_brackets(text: str | None) -> str:
    return f" ({text})" if text else ""
