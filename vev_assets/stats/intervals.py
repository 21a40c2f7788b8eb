"""From bootstrap draws to a 95% interval."""

import numpy as np

from vev_assets.stats.rows import Floats

LEVEL = 0.95


def percentile_interval(drawn: Floats, clusters: float) -> tuple[float, float] | tuple[None, None]:
    """None if the metric is undefined on more draws than a tail holds."""
    if np.isnan(drawn).mean() > (1 - LEVEL) / 2:
        return None, None
    tail = _tail(clusters)
    low, high = np.nanquantile(drawn, [tail, 1 - tail])
    return float(low), float(high)


def absolute_sum_interval(terms: Floats, drawn: Floats, clusters: int) -> tuple[float, float]:
    """For a sum of absolute values, such as ECE, from the signed `terms` and their draws, (draws, terms).

    Noise adds to such a sum, and resampling adds it again, so percentiles lie wholly above a small true value. The
    lower end is instead the least true sum that, with this noise, could look as large as the one observed. The upper
    end assumes that noise added nothing.
    """
    noise, value, tail = drawn - terms, np.abs(terms).sum(), _tail(clusters)
    scales = np.linspace(0, 1, 21)
    looks = np.quantile(np.abs(scales[:, None, None] * terms + noise).sum(axis=2), 1 - tail, axis=1)
    low = value * np.interp(value, np.maximum.accumulate(looks), scales)
    high = value - min(0.0, np.quantile(noise @ np.where(terms < 0, -1, 1), tail))
    return float(low), float(min(1.0, high))


def _tail(clusters: float) -> float:
    """2.5% on many clusters, and less on few, where plain percentiles are too close together, as z is against t."""
    from scipy.special import ndtr, stdtrit

    return float(ndtr(np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, (1 - LEVEL) / 2)))
