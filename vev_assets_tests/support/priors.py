"""Models of a given skill and prior, for a checkpoint's `factory`, and tables of a given skew to ask them."""

import json
import re

import numpy as np

from vev_assets.core.requests import Prediction
from vev_assets_tests.support.pictures import png

LABELS = {"choice": "ABCD", "noul": ("Yes", "No")}


class Model:
    """Its logits are noise, plus its liking for the first label, plus its skill on the gold that the question tells.

    `skill` needs the image, and `recall` does not. It rambles on the share `rambles` of the questions, and is always
    right on the first `memorised`.
    """

    def __init__(self, skill=1.0, recall=0.0, likes=0.0, seed=0, rambles=0.0, memorised=0):
        vars(self).update(locals())

    def predict(self, requests):
        return list(map(self._answer, requests))

    def _answer(self, request):
        if not (told := re.search(r"(choice|noul) (\d+) (\d)", request.text)):  # a probe for the cue
            return Prediction((-1.0,) * len(request.candidates), 0.99) if request.candidates else Prediction(text="A")
        labels, number, gold = LABELS[told[1]], int(told[2]), int(told[3])
        logits = np.random.default_rng([number, self.seed]).normal(size=len(labels))
        logits[gold] += self.recall + self.skill * bool(request.images) + 20 * (number < self.memorised)
        logits[0] += self.likes
        if request.candidates:
            return Prediction(tuple(logits - np.logaddexp.reduce(logits)), 0.99)
        return Prediction(text="Hard to say." if number % 10 < 10 * self.rambles else labels[logits.argmax()])


def build(spec, **traits):
    return Model(**traits)


def set_up(lab, shares, models, *, items=150, more=""):
    """Write the table `quiz`, whose gold has these shares, and list a checkpoint for each model's traits."""
    kind, golds = (
        "noul" if len(shares) == 2 else "choice",
        np.repeat(range(len(shares)), np.round(np.multiply(shares, items)).astype(int)),
    )
    rows = []
    for number, gold in enumerate(np.random.default_rng(0).permutation(golds)):
        (lab.root / f"images/{number}.png").write_bytes(png(number))
        options = {"options": ["cat", "dog", "bird", "fish"]} if kind == "choice" else {}
        asked = {"question": f"Is it {kind} {number} {gold}?", "answer": LABELS[kind][gold], **options}
        rows.append({"id": str(number), "image": f"images/{number}.png", **asked})
    lab.table(rows, "quiz")
    sections = [more, '[benchmarks.quiz]\npath = "quiz.jsonl"']
    for name, traits in models.items():
        settings = {key: traits.pop(key) for key in ("group", "trained_on") if key in traits}
        options = ", ".join(f"{key} = {value}" for key, value in traits.items())
        settings |= {"model": str(lab.checkpoint(name)), "factory": f"{__name__}:build"}
        sections += [f"[checkpoints.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
        sections.append(f"options = {{{options}}}")
    lab.settings("\n".join(sections))
    lab.real_models = True
