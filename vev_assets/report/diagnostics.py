"""The rows of a report that say why a score moved. The field names here are those of report.json."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from vev_assets.core.names import task_label


class Cause(StrEnum):
    """What a control takes out of a difference."""

    FORMAT = auto()
    PRIOR = auto()
    BLIND = auto()
    FLAGGED = auto()


CAUSE_NAMES = {
    Cause.FORMAT: "the format of the replies",
    Cause.PRIOR: "the answer prior",
    Cause.BLIND: "the text alone",
    Cause.FLAGGED: "overlap with the training data",
}


@dataclass(frozen=True)
class Control:
    """Says how much of a difference is left under one control. The controls overlap, and do not add up."""

    benchmark: str  # or "overall"
    suite: str | None
    control: str  # a `Cause`
    metric: str | None = None
    n: int | None = None
    difference: float | None = None  # before the control, which may have other items than the verdict
    left: float | None = None  # None where it was not checked
    low: float | None = None
    high: float | None = None
    explains: str | None = None  # all or most, if it is shown to be the cause
    reason: str | None = None  # why it was not checked, or only in part

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)


@dataclass(frozen=True)
class AnswerShares:
    """Says how a checkpoint answers a benchmark's multiple-choice questions, or its yes/no questions."""

    benchmark: str
    suite: str | None
    checkpoint: str
    kind: str
    n: int
    labels: list[str]
    chosen: list[float]  # each label's share of the items
    gold: list[float]
    commonest: str
    commonest_accuracy: float  # of always giving that label
    accuracy: float
    debiased_accuracy: float | None  # with the prior removed
    low: float | None  # of `debiased_accuracy`
    high: float | None
    collapsed_onto: str | None


@dataclass(frozen=True)
class Diagnosis:
    """Holds a checkpoint's figures on the variants of a sample of one benchmark. One that does not apply is null."""

    benchmark: str
    suite: str | None
    checkpoint: str
    metric: str  # that the accuracies are of
    unit: str
    n: int  # sampled items that were scored in every variant
    total: int  # in a full run of the benchmark
    n_needing_image: int = 0
    n_rotated: int = 0
    n_not_rotated: int = 0  # of those that have options
    language_model: str | None = None
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    blind_accuracy: float | None = None  # without the image
    blind_accuracy_low: float | None = None
    blind_accuracy_high: float | None = None
    gain: float | None = None  # from seeing: the accuracy less the blind accuracy
    gain_low: float | None = None
    gain_high: float | None = None
    accuracy_needing_image: float | None = None  # on those that it gets wrong blind
    accuracy_needing_image_low: float | None = None
    accuracy_needing_image_high: float | None = None
    language_model_accuracy: float | None = None  # blind too
    language_model_accuracy_low: float | None = None
    language_model_accuracy_high: float | None = None
    leakage: float | None = None  # the blind accuracy less the language model's, if that is more than 0
    leakage_low: float | None = None
    leakage_high: float | None = None
    unrotated_accuracy: float | None = None  # on the rotated items, in their own order
    unrotated_accuracy_low: float | None = None
    unrotated_accuracy_high: float | None = None
    circular_accuracy: float | None = None  # the share of them that is right in every rotation
    circular_accuracy_low: float | None = None
    circular_accuracy_high: float | None = None
    consistency: float | None = None  # the share on which it chooses the same option in every rotation
    consistency_low: float | None = None
    consistency_high: float | None = None
    findings: list[str] = field(default_factory=list)  # what the figures say of the checkpoint
    warnings: list[str] = field(default_factory=list)  # on the figures themselves

    @property
    def label(self) -> str:
        return task_label(self.benchmark, self.suite)
