"""Store every prediction by model fingerprint and request key. Only this store costs GPU hours to rebuild."""

import json
import threading
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from vev_assets.core.files import write_atomically
from vev_assets.core.requests import Prediction
from vev_assets.store.partitions import UNREADABLE, write_parquet

FORMAT = 1
SECONDS_BETWEEN_SAVES = 10.0
PREDICTION_SCHEMA = pl.Schema(  # the key, then the fields of a prediction in their order
    {
        "request_key": pl.String(),
        "logits": pl.List(pl.Float64),
        "share": pl.Float64(),
        "text": pl.String(),
        "truncated": pl.Boolean(),
        "image_tokens": pl.Int64(),
        "seconds": pl.Float64(),
        "fallback": pl.String(),
        "device": pl.String(),
        "features_reused": pl.Boolean(),
    }
)

_SOUND = "vev_sound"  # This marks a file in which no server's failure is stored as an answer.
_UNSOUND = pl.col("device").str.contains("://") & (  # a reply that was null; NaN as certainty; a likely token lost
    ((pl.col("text") == "") & ~pl.col("truncated"))
    | (pl.col("logits").list.eval(pl.element().exp()).list.sum() > 1.05)
    | (pl.col("share") < 0.5)
)


class PredictionCache:
    """One model's predictions, as files that are written once and never changed."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder = folder / f"v{FORMAT}" / fingerprint
        self._keys: dict[Path, pl.Series] = {}  # Only the keys stay in memory.

    def is_empty(self) -> bool:
        return not any(self._folder.glob("[!.]*.parquet"))

    def find(self, keys: Collection[str]) -> dict[str, Prediction]:
        rows = self.rows(keys).iter_rows()
        return {key: Prediction(logits and tuple(logits), *rest) for key, logits, *rest in rows}

    def rows(self, keys: Collection[str]) -> pl.DataFrame:
        """Read the keys' rows. A torn file is skipped, and of two predictions for a key every reader takes the same."""
        wanted, frames = pl.Series(list(keys), dtype=pl.String).implode(), [PREDICTION_SCHEMA.to_frame()]
        listings = [pl.DataFrame({"key": column, "file": str(path)}) for path, column in self._read_keys().items()]
        files = pl.concat(listings).filter(pl.col("key").is_in(wanted))["file"].unique() if listings else ()
        for file in sorted(files):
            with suppress(*UNREADABLE):
                data = Path(file).read_bytes()
                stored = pl.read_parquet(data).filter(pl.col("request_key").is_in(wanted))
                rows = stored.match_to_schema(PREDICTION_SCHEMA, missing_columns="insert", extra_columns="ignore")
                frames.append(rows if _SOUND in pl.read_parquet_metadata(data) else rows.remove(_UNSOUND))
        return pl.concat(frames).unique("request_key", keep="first", maintain_order=True)

    def count_missing(self, keys: Collection[str]) -> int:
        """Count the keys that no file lists, without reading any prediction."""
        stored = pl.concat([pl.Series(dtype=pl.String), *self._read_keys().values()])
        return len(keys) - int(pl.Series(list(keys), dtype=pl.String).is_in(stored.implode()).sum())

    def _read_keys(self) -> dict[Path, pl.Series]:
        for path in set(self._folder.glob("[!.]*.parquet")) - self._keys.keys():
            with suppress(*UNREADABLE):
                self._keys[path] = pl.read_parquet(path, columns=["request_key"], glob=False).to_series()
        return self._keys

    def routing(self, key: str) -> list[dict[str, Any]] | None:
        """Return the router statistics of the requests that the key names."""
        try:
            return list(json.loads((self._folder / f"routing-{key}.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def add_routing(self, key: str, layers: list[dict[str, Any]]) -> None:
        write_atomically(self._folder / f"routing-{key}.json", json.dumps(layers).encode())

    def add(self, predictions: Mapping[str, Prediction]) -> None:
        if predictions:
            rows = [{"request_key": key, **vars(prediction)} for key, prediction in predictions.items()]
            frame = pl.DataFrame(rows, schema=PREDICTION_SCHEMA)
            write_parquet(self._folder / f"{uuid.uuid4().hex}.parquet", frame, {_SOUND: "1"})

    @contextmanager
    def saving(self) -> Iterator[Callable[[str, Prediction], None]]:
        """Yield a function that takes each prediction. A thread saves them, however long the next batch takes."""
        unsaved: deque[tuple[str, Prediction]] = deque()
        ended = threading.Event()

        def save() -> None:
            count = len(unsaved)
            self.add(dict(unsaved[index] for index in range(count)))
            for _ in range(count):
                unsaved.popleft()

        def keep_saving() -> None:
            while not ended.wait(SECONDS_BETWEEN_SAVES):
                save()

        def take(key: str, prediction: Prediction) -> None:
            unsaved.append((key, prediction))
            if saver.done():  # Saving failed, so nothing more is computed that could not be kept.
                saver.result()

        try:
            with ThreadPoolExecutor(1) as thread:
                saver = thread.submit(keep_saving)
                try:
                    yield take
                finally:
                    ended.set()
        finally:
            save()
