"""What a benchmark is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vev_assets.core.items import Item, Score
from vev_assets.scoring import careful
from vev_assets.sources.hub import HubDataset
from vev_assets.sources.rows import Row
from vev_assets.sources.tables import read_table
from vev_assets.stats.metrics import ACCURACY, Metric


@dataclass(frozen=True)
class Benchmark:
    name: str
    rows: Callable[[Path], Iterable[Row]]  # reads a download or a local copy
    item: Callable[[Row], Item]  # raises VevError for a row that is no item
    source: HubDataset | Callable[[Path], None] | None = None  # a download, or what draws it into a folder
    size: int | None = None  # items in the whole of it; None for a user's table
    score_reply: Callable[[Item, str], Score] = careful.score_reply  # for text; logits need no reading
    metrics: tuple[Metric, ...] = (ACCURACY,)  # the first is the headline
    slices: tuple[str, ...] = ("category",)  # tags to break results down by; the first stratifies samples
    least_group_size: Callable[[Item], int] = lambda item: 1  # fewer members mean that a copy lacks some
    max_side: int | None = None  # a cap that belongs to the benchmark itself, not to a protocol
    notice: str | None = None  # said wherever its figures are

    # For `vev score`: how to read a file of replies, and what besides an item's id may name it there.
    reply_rows: Callable[[Path], Iterable[Row]] = read_table
    aliases: Callable[[Row], Sequence[str]] = lambda row: ()
