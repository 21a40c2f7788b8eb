"""A user's own Python function that builds a model: find it, notice when it changes, and check what it answers."""

import importlib
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vev_assets.core.errors import VevError, describe, suggest
from vev_assets.core.hashing import digest
from vev_assets.core.names import counted
from vev_assets.core.requests import Prediction, Request
from vev_assets.core.user_code import ADDED_ROOTS, digest_sources, file_of, find_module, locate_error
from vev_assets.models.protocol import Factory, Model, ModelSpec


def find_factory(setting: str, home: Path, options: Mapping[str, Any]) -> Factory:
    """Resolve "file.py:function" or "package.module:function", without running any of it."""
    source, _, function = setting.rpartition(":")
    if not source or not function.isidentifier():
        raise VevError(f'The factory {setting!r} names no function. Write "file.py:function" or "module:function".')
    return Factory(*find_module(source, home, "factory"), function, options)


def digest_factory(factory: Factory) -> str:
    """Return a digest of its options, its source, and that of all the user's own modules that it imports."""
    sources = digest_sources(factory.root, factory.module)
    return digest(sources, factory.function, repr(sorted(factory.options.items())))


def build_model(spec: ModelSpec, factory: Factory) -> Model:
    label = f"{factory.module}:{factory.function}"
    try:
        module = _import(factory)
        if not callable(function := getattr(module, factory.function, None)):
            known = [name for name, value in vars(module).items() if callable(value)]
            raise VevError(f"{module.__file__} has no function {factory.function}. {suggest(factory.function, known)}")
        model = function(spec, **factory.options)
    except VevError:
        raise
    except (Exception, SystemExit) as error:
        raise VevError(f"The factory {label} failed{locate_error(error, factory.root)} ({describe(error)}).") from error
    if not callable(getattr(model, "predict", None)):
        raise VevError(f"The factory {label} returned {type(model).__name__}. Return an object with `predict`.")
    return _CheckedModel(model, factory)


def is_imported_anew(factory: Factory) -> bool:
    """Tell whether the factory that was built last gets modules of its own each time, as an installed one does not."""
    return factory.root in ADDED_ROOTS


class _CheckedModel:
    """A user's model, checked so that nothing reaches the prediction cache that a scorer could not read."""

    def __init__(self, model: Model, factory: Factory) -> None:
        self._model, self._factory = model, factory

    def predict(self, requests: Sequence[Request]) -> list[Prediction]:
        try:
            predictions = list(self._model.predict(requests))
        except VevError:
            raise
        except Exception as error:
            raise VevError(f"`predict` failed{locate_error(error, self._factory.root)} ({describe(error)}).") from error
        if len(predictions) != len(requests):
            counts = f"{counted(len(predictions), 'prediction')} for {counted(len(requests), 'request')}"
            raise VevError(f"`predict` gave {counts}. Give one for each request.")
        return list(map(_check_prediction, requests, predictions))


def _check_prediction(request: Request, prediction: object) -> Prediction:
    if not isinstance(prediction, Prediction):
        raise VevError(f"`predict` gave a {type(prediction).__name__}. Give a vev_assets.core.requests.Prediction.")
    prediction = replace(
        prediction,
        share=None if prediction.share is None else float(prediction.share),
        truncated=bool(prediction.truncated),
        image_tokens=None if prediction.image_tokens is None else int(prediction.image_tokens),
    )
    if not math.isfinite(prediction.share or 0):
        raise VevError("`predict` must give a finite `share`, or none.")
    if prediction.logits is None or not request.candidates:
        if not isinstance(prediction.text, str):
            raise VevError(f"`predict` gave no answer. Give `{'logits` or `text' if request.candidates else 'text'}`.")
        return replace(prediction, logits=None)
    logits = tuple(map(float, prediction.logits))
    if len(logits) != len(request.candidates) or not all(map(math.isfinite, logits)):
        raise VevError(f"`predict` must give one finite logit for each of the {len(request.candidates)} candidates.")
    return replace(prediction, logits=logits, text=None)


def _import(factory: Factory) -> Any:
    """Two runs' folders may each hold a `model.py`, so modules from any other factory's folder are forgotten."""
    for root in ADDED_ROOTS:
        sys.path[:] = [entry for entry in sys.path if entry != str(root)]
        for name, module in list(sys.modules.items()):
            if (file := vars(module).get("__file__") if module else None) and Path(file) == file_of(root, name):
                del sys.modules[name]
    ADDED_ROOTS.clear()
    if factory.root not in (Path(entry).resolve() for entry in sys.path):
        ADDED_ROOTS.append(factory.root)
        sys.path.insert(0, str(factory.root))
    importlib.invalidate_caches()
    module, expected = importlib.import_module(factory.module), file_of(factory.root, factory.module)
    if not expected or not module.__file__ or not expected.samefile(module.__file__):
        raise VevError(f"The name of {expected} is taken by another module. Rename the file.")
    return module
