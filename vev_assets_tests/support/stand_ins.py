"""Models of known behaviour, for a checkpoint's `factory`. They read the options from the prompt that they are sent."""

import math
import re

from PIL import ImageColor

from vev_assets.core.requests import Prediction
from vev_assets_tests.support.pictures import COLOURS

asked = []  # each request, with the behaviour of the model that got it


class StandIn:
    def __init__(self, behaviour):
        self.behaviour = behaviour

    def predict(self, requests):
        predictions = list(map(self._answer, requests))
        asked.extend((self.behaviour, request) for request in requests)
        return predictions

    def _answer(self, request):
        labels = {text: label for label, text in re.findall(r"(?m)^\(?([A-Z])[.)] (.*)$", request.text)}
        letter = labels.get(self._colour(request), "A")
        if not request.candidates:
            return Prediction(text="I cannot see it." if self.behaviour == "refuses" and not request.images else letter)
        return Prediction(tuple(math.log(0.9 if label == letter else 0.01) for label in request.candidates), 0.95)

    def _colour(self, request):
        told = re.search(r"It is (\w+)", request.text)
        if self.behaviour == "says A":
            return None
        if self.behaviour == "ignores the image" or not (request.images or self.behaviour == "needs an image"):
            return told[1] if told else "no colour"
        corner = request.images[-1].open().getpixel((0, 0))
        return next(colour for colour in COLOURS if ImageColor.getrgb(colour) == corner)


def build(spec, behaviour="looks"):
    return StandIn(behaviour)
