"""Do once what hundreds of tests would do alike. Each result is the real one, and other processes are left alone."""

import os
import sys
from functools import cache
from pathlib import Path

from vev_assets.core.hashing import digest_bytes


def spare(patch):
    """Only what the collected tests have imported is patched."""
    if "vev_assets.contamination.embedding" in sys.modules:
        from vev_assets.contamination.embedding import Embedder

        patch.setattr(Embedder, "embed", _once_for_each_image(Embedder.embed))
    if "vev_assets.sources.tables" in sys.modules and (reference := os.environ.get("VEV_REFERENCE_DATA")):
        from vev_assets.sources import tables

        patch.setattr(tables, "read_sheets", _once_within(Path(reference).resolve(), tables.read_sheets))
    if "dagster" in sys.modules:
        from alembic.script import ScriptDirectory
        from dagster._core.storage.event_log.sqlite import sqlite_event_log

        # Dagster loads all its migrations for each database, and compiles its SQL anew for each event.
        migrations = _once(ScriptDirectory.from_config, lambda config: config.get_main_option("script_location"))
        patch.setattr(ScriptDirectory, "from_config", migrations)
        patch.setattr(sqlite_event_log, "create_engine", _once(sqlite_event_log.create_engine, lambda url, **_: url, 8))


def _once_for_each_image(embed):
    import numpy as np

    kept = {}

    def call(embedder, thumbnails):
        keys = [(embedder.revision, embedder.device, digest_bytes(image.tobytes())) for image in thumbnails]
        new = {key: image for key, image in zip(keys, thumbnails, strict=True) if key not in kept}
        kept.update(zip(new, embedded := embed(embedder, list(new.values())), strict=True))
        return np.stack([kept[key] for key in keys]) if keys else embedded

    return call


def _once_within(unchanging, read_sheets):
    kept = cache(read_sheets)

    def call(path):
        if not path.is_relative_to(unchanging):
            return read_sheets(path)
        return {title: list(map(list, sheet)) for title, sheet in kept(path).items()}

    return call


def _once(function, key_of, most=1000):
    kept = {}

    def call(*arguments, **options):
        if (result := kept.get(key := key_of(*arguments, **options))) is None:
            if len(kept) >= most:
                kept.clear()
            result = kept[key] = function(*arguments, **options)
        return result

    return call
