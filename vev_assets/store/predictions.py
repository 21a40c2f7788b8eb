"""Every prediction ever made, by model fingerprint and request key. The one store that costs GPU hours to rebuild."""

import threading
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from vev_assets.core.requests import Prediction
from vev_assets.store.parts import UNREADABLE, write_parquet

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
    }
)


class PredictionCache:
    """One model's predictions, as files that are written once and never changed."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder = folder / f"v{FORMAT}" / fingerprint
        self._read: dict[Path, pl.DataFrame] = {}

    def find(self, keys: Collection[str]) -> dict[str, Prediction]:
        """A torn file is passed over, and of two predictions for one key every reader takes the same."""
        for path in set(self._folder.glob("[!.]*.parquet")) - self._read.keys():
            with suppress(*UNREADABLE):
                stored = pl.read_parquet(path, glob=False)
                self._read[path] = stored.match_to_schema(
                    PREDICTION_SCHEMA, missing_columns="insert", extra_columns="ignore"
                )
        rows = pl.concat([PREDICTION_SCHEMA.to_frame(), *(self._read[path] for path in sorted(self._read))])
        found = rows.filter(pl.col("request_key").is_in(list(keys))).reverse()
        return {key: Prediction(logits and tuple(logits), *rest) for key, logits, *rest in found.iter_rows()}

    def add(self, predictions: Mapping[str, Prediction]) -> None:
        if predictions:
            rows = [{"request_key": key, **vars(prediction)} for key, prediction in predictions.items()]
            write_parquet(self._folder / f"{uuid.uuid4().hex}.parquet", pl.DataFrame(rows, schema=PREDICTION_SCHEMA))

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
            if saver.done():  # it failed, so nothing more is computed that could not be kept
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
