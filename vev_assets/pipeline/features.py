"""The feature cache as the settings place it, for the engine and for `vev cache`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vev_assets.models import feature_cache
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.settings import CacheSettings, load_settings

_GB = 10**9
_DAY = 24 * 3600


def place_and_limit(home: Home, settings: CacheSettings) -> tuple[Path, int]:
    return home.resolve(settings.path) if settings.path else home.cache("features"), round(settings.max_gb * _GB)


def survey(home: Home) -> dict[str, Any]:
    folder, limit = place_and_limit(home, load_settings(home.settings).cache)
    towers = feature_cache.by_tower(folder)
    return {
        "format": 1,
        "path": str(folder),
        "max_bytes": limit,
        "bytes": sum(tower.bytes for tower in towers),
        "images": sum(tower.images for tower in towers),
        "towers": [asdict(tower) for tower in towers],
    }


def prune(home: Home, max_gb: float | None, older_than_days: float | None) -> dict[str, Any]:
    """The survey of what is left, and how much was removed."""
    folder, limit = place_and_limit(home, load_settings(home.settings).cache)
    since = 0.0 if older_than_days is None else time.time() - older_than_days * _DAY
    removed = feature_cache.prune(folder, limit if max_gb is None else round(max_gb * _GB), since)
    images, size = sum(entry.is_image for entry in removed), sum(entry.size for entry in removed)
    return survey(home) | {"removed_images": images, "removed_bytes": size}
