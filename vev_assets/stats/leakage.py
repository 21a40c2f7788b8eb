"""MMStar's multi-modal gain and leakage (Chen et al., arXiv:2403.20330), on rows that align."""

from dataclasses import replace

from vev_assets.stats.bootstrap import Estimate
from vev_assets.stats.metrics import Metric
from vev_assets.stats.paired import paired_difference
from vev_assets.stats.rows import Mask, Rows


def gain(metric: Metric, sighted: Rows, blind: Rows, among: Mask, seed: int) -> Estimate | None:
    """Return MG = S_v - S_wv."""
    return paired_difference(metric, blind, sighted, among=among, seed=seed)


def leakage(metric: Metric, blind: Rows, language_model: Rows, among: Mask, seed: int) -> Estimate | None:
    """Return ML = max(0, S_wv - S_t): what multi-modal training taught of these questions' answers."""
    if not (lead := paired_difference(metric, language_model, blind, among=among, seed=seed)):
        return None
    low, high = (None if end is None else max(0.0, end) for end in (lead.low, lead.high))
    return replace(lead, value=max(0.0, lead.value), low=low, high=high)
