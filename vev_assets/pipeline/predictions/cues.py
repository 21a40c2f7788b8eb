"""Choose a checkpoint's cue for each kind of closed question. A cue is the text that a reply is made to start with."""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import fmean

from vev_assets.core.errors import VevError
from vev_assets.core.items import Kind
from vev_assets.core.requests import Prediction, Turn
from vev_assets.models.protocol import RequestError
from vev_assets.pipeline.context import RunContext, once_per_run
from vev_assets.pipeline.predictions.predictor import Predictor
from vev_assets.pipeline.tables import NotBuiltError
from vev_assets.prompts.cues import Cue, choose_cue, probes
from vev_assets.sources.images import ImageStore


def cues_for(context: RunContext, predictor: Predictor, kinds: Collection[Kind]) -> dict[Kind, Cue]:
    """Return a cue for each kind, or none at all if the opening of the model's reply cannot be forced."""
    capabilities, checkpoint, baseline = predictor.backend.capabilities, predictor.checkpoint, context.plan.baseline
    if not capabilities.takes_cue:
        return {}
    if checkpoint.results_only and (record := checkpoint.record):
        return {kind: Cue(**record.cues[kind]) if kind in record.cues else Cue("", "never asked") for kind in kinds}
    given = checkpoint.settings.cue
    cues = {kind: Cue(text, "set in vev.toml") for kind in kinds if (text := getattr(given, kind)) is not None}
    unset_kinds = sorted(set(kinds) - set(cues))
    if not capabilities.is_probed:
        return cues | dict.fromkeys(unset_kinds, Cue("", "a factory is not probed"))
    preferred: Mapping[Kind, Cue] = {}
    if unset_kinds and predictor.name != baseline:
        try:
            with closing(Predictor(context, baseline)) as base:
                preferred = cues_for(context, base, unset_kinds)
        except NotBuiltError:
            raise
        except (VevError, OSError):
            pass  # The baseline's failure is reported in its own turn.

    def measure_share(kind: Kind, cue: str) -> float:
        asked = probes(kind, cue, ImageStore(context.home.cache("images")).add)
        if predictor.provenance.kind == "text":
            asked = [replace(probe, turns=tuple(map(Turn.without_images, probe.turns))) for probe in asked]
        outcomes = predictor.answer(asked, probing=True)
        if errors := [outcome.message for outcome in outcomes if isinstance(outcome, RequestError)]:
            raise VevError(f"The model fails on a built-in probe question. {errors[0]}")
        return fmean(outcome.share or 0.0 for outcome in outcomes if isinstance(outcome, Prediction))

    probed = _probed(context, predictor.name)
    for kind in (kind for kind in unset_kinds if kind not in probed):
        probed[kind] = choose_cue(partial(measure_share, kind), preferred[kind].text if kind in preferred else None)
    return cues | {kind: probed[kind] for kind in unset_kinds}


@once_per_run
def _probed(context: RunContext, name: str) -> dict[Kind, Cue]:
    return {}
