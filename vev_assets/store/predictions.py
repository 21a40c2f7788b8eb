"""Every prediction ever made, by model fingerprint and request key. The one store that costs GPU hours to rebuild."""

import uuid
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl

from vev_assets.core.files import replacing
from vev_assets.core.requests import Prediction
from vev_assets.store.parts import UNREADABLE

FORMAT = 1
PREDICTION_SCHEMA = pl.Schema(
    {
        "request_key": pl.String(),
        "logits": pl.List(pl.Float64),
        "share": pl.Float64(),
        "text": pl.String(),
        "truncated": pl.Boolean(),
        "image_tokens": pl.Int64(),
        "seconds": pl.Float64(),
        "fallback": pl.String(),
    }
)


class PredictionCache:
    """One model's predictions, as files that are written once and never changed."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder = folder / f"v{FORMAT}" / fingerprint

    def find(self, keys: Collection[str]) -> dict[str, Prediction]:
        """A torn file is passed over, and of two predictions for one key every reader takes the same."""
        found: dict[str, Prediction] = {}
        wanted = pl.col("request_key").is_in(list(keys))
        for path in sorted(self._folder.glob("[!.]*.parquet")):
            try:
                stored = pl.read_parquet(path, glob=False).filter(wanted)
                rows = stored.match_to_schema(PREDICTION_SCHEMA, missing_columns="insert", extra_columns="ignore")
            except UNREADABLE:
                continue
            for row in rows.to_dicts():
                key, logits = row.pop("request_key"), row.pop("logits")
                found.setdefault(key, Prediction(logits=logits and tuple(logits), **row))
        return found

    def add(self, predictions: Mapping[str, Prediction]) -> None:
        if predictions:
            rows = [{"request_key": key, **asdict(prediction)} for key, prediction in predictions.items()]
            with replacing(self._folder / f"{uuid.uuid4().hex}.parquet") as temporary:
                pl.DataFrame(rows, schema=PREDICTION_SCHEMA).write_parquet(temporary)
