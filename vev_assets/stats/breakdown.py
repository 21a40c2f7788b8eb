"""Which rows each of a benchmark's figures is taken on."""

from collections.abc import Iterator, Sequence

import numpy as np

from vev_assets.stats.bootstrap import with_their_groups
from vev_assets.stats.metrics import Metric
from vev_assets.stats.rows import Mask, Rows


def subsets(metric: Metric, rows: Rows, flagged: Mask | None) -> dict[str, Mask | None]:
    """All rows; and, if contamination was checked, clean and flagged ones. One flagged member flags its group."""
    if flagged is None:
        return {"all": None}
    flagged = with_their_groups(metric, rows, flagged)
    return {"all": None, "clean": ~flagged, "flagged": flagged}


def slices(rows: Rows, tags: Sequence[str]) -> Iterator[tuple[str, str, Rows]]:
    """(tag, value, the rows that have it) for each value of each tag."""
    for tag in tags:
        for value in np.unique(rows.tag(tag)):
            if value:
                yield tag, str(value), rows.where(rows.tag(tag) == value)
