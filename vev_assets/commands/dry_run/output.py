"""What `vev run --dry-run` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from vev_assets.core.names import counted, task_label
from vev_assets.report.blocks import Block, Bullets, Table, Verbatim
from vev_assets.report.formatting import byte_size

_ACTIONS = {"score": "no requests, only scores", "skip": "skipped"}
_INDEXING = {"index": "all its images", "update": "only its new or changed images"}


def page(survey: Mapping[str, Any]) -> Iterator[Block]:
    if downloads := survey["downloads"]:
        known = [row["bytes"] for row in downloads if row["bytes"] is not None]
        bound = "at least " if len(known) < len(downloads) else ""
        yield f"A run would download {bound}{byte_size(sum(known))}:" if known else "A run would download:"
        rows = [[row["kind"], byte_size(row["bytes"]), row["name"]] for row in downloads]
        yield Table(["kind", "size", "name"], rows)
    else:
        yield "A run would download nothing."
    due = [cell for cell in survey["cells"] if cell["action"] != "none"]
    yield f"It would compute {_requests(survey)}."
    if current := len(survey["cells"]) - len(due):
        yield f"Of {counted(len(survey['cells']), 'result')}, {current:,} {'is' if current == 1 else 'are'} up to date."
    if due:
        rows = [[row["checkpoint"], _label(row), _ACTIONS.get(row["action"], _requests(row))] for row in due]
        yield Table(["checkpoint", "benchmark", "work"], rows)
    if prompt := survey["prompt"]:
        stage = "as it reads it" if prompt["in_chat_template"] else "before its chat template"
        yield f"The prompt of {prompt['checkpoint']} for item {prompt['id']} of {prompt['benchmark']}, {stage}:"
        yield Verbatim(prompt["text"])
        budget = prompt["max_new_tokens"]
        yield f"It may write {counted(budget, 'token')}." if budget else "Its answer is read from its next token."
    indexed = [
        f"The corpus {row['name']}: {_INDEXING[row['action']]} would be {'hashed' if row['hash_only'] else 'embedded'}."
        for row in survey["corpora"]
        if row["action"] in _INDEXING
    ]
    if lines := [*indexed, *survey["notes"]]:
        yield Bullets(lines)


def _requests(work: Mapping[str, Any]) -> str:
    return ("" if work["exact"] else "at most ") + counted(work["requests"], "request")


def _label(cell: Mapping[str, Any]) -> str:
    return task_label(cell["benchmark"], cell["suite"]) + (", variants" if cell.get("variants") else "")
