"""Turn bootstrap draws, or a test's swaps, into a 95% interval."""

import math

import numpy as np

from vev_assets.stats.rows import Floats

LEVEL = 0.95


def percentile_interval(drawn: Floats, clusters: float) -> tuple[float, float] | tuple[None, None]:
    """Return the percentiles, or None if the metric is undefined on more draws than a tail holds."""
    if np.isnan(drawn).mean() > (1 - LEVEL) / 2:
        return None, None
    tail = _tail(clusters)
    low, high = np.nanquantile(drawn, [tail, 1 - tail])
    return float(low), float(high)


def swap_interval(swapped: Floats, balance: Floats, level: float) -> tuple[float, float]:
    """Return the differences that the permutation test does not reject at a level. An end may be infinite.

    Had every item gained `d`, a swap would give `swapped - d * balance` without that gain. This is as far from zero as
    the observed difference is for the `d` between two roots, so the interval's ends are order statistics of those.
    """
    observed, is_whole = swapped[0], np.abs(balance) > 1 - 1e-9
    balance = np.where(is_whole, 0, balance)
    roots = (observed - swapped) / (1 - balance), (observed + swapped) / (1 + balance)
    lows, highs = np.where(is_whole, -np.inf, np.minimum(*roots)), np.where(is_whole, np.inf, np.maximum(*roots))
    rejected = int(level * len(swapped) + 1e-9)
    return float(np.partition(lows, rejected)[rejected]), float(np.partition(highs, -1 - rejected)[-1 - rejected])


def unseen_share(clusters: int) -> float:
    """Return Clopper and Pearson's bound on the share of clusters of a kind that the sample does not have."""
    return float(1 - ((1 - LEVEL) / 2) ** (1 / clusters))


def with_room_for_the_unseen(
    interval: tuple[float, float], value: float, unseen: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    """Return the interval, widened to where the value would be if the `unseen` share lay at either bound.

    Draws and swaps know only the kinds of cluster that the sample has, so by them 0 of 6 would be certain. As in
    Wilson's interval, the end towards one half also moves out a little, since a rate there would vary more.
    """
    (low, high), (least, most) = interval, bounds
    variance, half_width = abs(value) * (most - abs(value)), (high - low) / 2
    grain = min(unseen, half_width**2 / variance) if variance > 0 else unseen  # z² over the effective sample size
    pull = grain * (most - 2 * abs(value)) * (-1 if value < 0 else 1)
    low, high = value - math.hypot(value - low, min(pull, 0)), value + math.hypot(high - value, max(pull, 0))
    low, high = min(low, value + unseen * (least - value)), max(high, value + unseen * (most - value))
    return max(low, min(least, value)), min(high, max(most, value))


def absolute_sum_interval(terms: Floats, drawn: Floats, clusters: int) -> tuple[float, float]:
    """Return the interval of a sum of absolute values, such as ECE, from the signed `terms` and their (draws, terms).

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
    """Return 2.5% for many clusters, and less for few, where plain percentiles are too close, as z is against t."""
    from scipy.special import ndtr, stdtrit

    return float(ndtr(np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, (1 - LEVEL) / 2)))
