"""Take a model's prior, which is its liking for certain letters or for Yes, out of its answers to closed questions.

A prior costs accuracy by overriding what the model knows, and offsets to the logits undo that. It also earns accuracy
where the gold is skewed its way, and a correction for chance undoes that. Both know the gold, so that neither takes
anything from a model that often says A because A is often right.
"""

from dataclasses import dataclass, replace

import numpy as np

from vev_assets.stats.blocks import Indices
from vev_assets.stats.rows import Floats, Mask

NONE = -1
MOST_LABELS = 26  # A longer list is one of classes, whose logits are left as they are.
_LEAST_FOR_OFFSETS = 5  # items for each label
_RARE = 5  # A label that is the gold about this seldom counts for less in fitting the offsets.
_SWEEPS = 3


@dataclass(frozen=True)
class Answers:
    """Holds each item's gold and chosen label as a number."""

    gold: Indices  # NONE where the item is left as it was scored, as an open question is
    chosen: Indices  # NONE where there is no answer
    group: Indices  # The items of a group offer the same labels.
    options: Indices  # how many labels the item offers

    @property
    def is_closed(self) -> Mask:
        return np.asarray(self.gold != NONE)

    @property
    def strata(self) -> Indices:
        """Return a number that the items with the same labels and the same gold share."""
        return np.where(self.is_closed, self.group * (self.gold.max(initial=0) + 1) + self.gold, NONE)

    @property
    def exceptions(self) -> Mask:
        """Return the items whose gold is not their group's commonest. Only they can tell a prior from skill."""
        rare = np.zeros(len(self.gold), bool)
        for group in np.unique(self.group[self.is_closed]):
            inside = self.is_closed & (self.group == group)
            rare |= inside & (self.gold != np.bincount(self.gold[inside]).argmax())
        return rare

    def where(self, mask: Mask) -> "Answers":
        return Answers(*(numbers[mask] for numbers in vars(self).values()))

    def closed_only_on(self, mask: Mask) -> "Answers":
        return replace(self, gold=np.where(mask, self.gold, NONE))


def choose_without_prior(logits: Floats, gold: Indices) -> Indices:
    """Return each row's likeliest label, once an offset for each label has been taken from the (rows, labels).

    The offsets make each label be chosen as often as it is right, with every gold label weighing alike. So a model
    that is always right keeps its answers, and adding a constant to a label's logit changes no choice.
    """
    rows, labels = logits.shape
    counts = np.bincount(gold, minlength=labels)
    is_enough = rows >= _LEAST_FOR_OFFSETS * labels and np.count_nonzero(counts) > 1
    if not is_enough or labels > MOST_LABELS or not np.isfinite(logits).all():
        return np.asarray(logits.argmax(axis=1))
    weights = 1 / (counts[gold] + _RARE)
    logits, due = logits - np.average(logits, axis=0, weights=weights), np.bincount(gold, weights, labels)
    for label in list(range(labels)) * _SWEEPS:
        leads = (logits[:, label] - np.delete(logits, label, axis=1).max(axis=1)).round(5)
        steps, step = np.unique(-leads, return_inverse=True)
        edges = np.concatenate([steps[:1] - 1, steps, steps[-1:] + 1])
        cut = np.abs(np.append(0, np.bincount(step, weights).cumsum()) - due[label]).round(9).argmin()
        logits[:, label] += edges[cut : cut + 2].mean()
    return np.asarray(logits.round(5).argmax(axis=1))


def beyond_chance(answers: Answers, values: Floats) -> Floats | None:
    """Return a number for each item, whose mean is the accuracy had the model's guesses been spread evenly.

    The share of the items that it knows is Peirce's skill score, which is 0 on average for any answers that ignore the
    item. Where the gold is spread evenly, the mean is the plain accuracy. The numbers vary as each item's influence on
    it, and so give its standard error. The result is None if the gold never varies.
    """
    closed = answers.where(answers.is_closed)
    right = (closed.chosen == closed.gold).astype(np.float64)
    excess, room = np.zeros((2, len(right)))
    for group in np.unique(closed.group):
        inside = closed.group == group
        gold, chosen = closed.gold[inside] + 1, closed.chosen[inside] + 1
        size = max(gold.max(), chosen.max()) + 1
        due, given = (np.bincount(side, minlength=size) / len(side) for side in (gold, chosen))
        excess[inside] = right[inside] - due[chosen] - given[gold] + due @ given
        room[inside] = 1 - 2 * due[gold] + due @ due
    if room.sum() < 1e-9:
        return None
    known, luck = excess.sum() / room.sum(), 1 / closed.options
    influence = (excess - known * room) / room.mean() * (1 - luck.mean())
    values = values.copy()
    values[answers.is_closed] = known + ((closed.chosen != NONE) - known) * luck + influence
    return values
