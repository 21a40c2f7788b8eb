"""`vev run --dry-run`: what a run would download and compute."""

import glob
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vev_assets.benchmarks.base import Archives
from vev_assets.commands.dry_run.prompt import first_prompt
from vev_assets.commands.dry_run.requests import RequestCounter
from vev_assets.commands.status import state_of, variants_to_ask
from vev_assets.config.home import Home
from vev_assets.contamination import embedding
from vev_assets.core.errors import Failure, VevError, describe
from vev_assets.core.names import checkpoint_label
from vev_assets.pipeline.contamination.training_index import index_path
from vev_assets.pipeline.context import RunContext, start_run
from vev_assets.pipeline.downloads import Download, plan_download, planned_downloads
from vev_assets.pipeline.items.raw import hub_source, raw_benchmark, stored_table
from vev_assets.pipeline.items.step import items
from vev_assets.pipeline.items.table import describe_text_only
from vev_assets.pipeline.plan import Task, judge_entry
from vev_assets.pipeline.predictions.backends import backend_for, provenance_of
from vev_assets.pipeline.runner.cells import last_cells
from vev_assets.pipeline.runner.quick import is_at_rest
from vev_assets.pipeline.runner.update import running_order
from vev_assets.pipeline.runner.variants import language_model_of, variant_cells
from vev_assets.pipeline.tables import Mode, NotBuiltError
from vev_assets.prompts.rotation import MOST_OPTIONS
from vev_assets.sources.hub import HubDataset, HubUnreachableError
from vev_assets.sources.hub_splits import HubSplit
from vev_assets.sources.pinned import PinnedText
from vev_assets.sources.stores.client import exists


def dry_run(home: Home) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        untouched = replace(home, scratch=Path(scratch))
        with suppress(OSError):  # Without them, weights are hashed again.
            shutil.copytree(home.cache("digests"), untouched.cache("digests"), copy_function=shutil.copyfile)
        context = start_run(untouched, mode=Mode.DRY_RUN)
        return _Survey(context, RequestCounter(context)).run()


@dataclass
class _Survey:
    context: RunContext
    counter: RequestCounter
    notes: list[str] = field(default_factory=list)
    problems: list[Failure] = field(default_factory=list)  # on which the run would fail

    def run(self) -> dict[str, Any]:
        context, plan = self.context, self.context.plan
        corpora, tasks, cells = [], [], []
        for name in plan.corpora:
            with self._collecting_problems(f"corpus {name}"):
                corpora.append(self._survey_corpus(name))
        for task in plan.tasks:
            with self._collecting_problems(task.name):
                self._survey_benchmark(task)
                tasks.append(task)
        for checkpoint in running_order(context):
            with self._collecting_problems(checkpoint_label(checkpoint)):
                cells += self._survey_checkpoint(checkpoint, tasks)
        for task in tasks:
            if any(cell["benchmark"] == task.name and cell["action"] in ("predict", "score") for cell in cells):
                self._survey_scoring(task)
        prompt = self._first_prompt(cells)
        for checkpoint in running_order(context):
            with self._collecting_problems(checkpoint_label(checkpoint)):
                cells += self._survey_variants(checkpoint, tasks)
        registry = plan.registry
        self.notes += [f"{name} is not finished: {why}" for name, why in registry.waiting.items()]
        for name, entry in registry.checkpoints.items():
            if entry.failed_attempt:
                self.notes.append(f"{name} failed last time: {entry.failed_attempt.message}")
        self.notes += [f"{name} was given up on: {why}" for name, why in registry.given_up.items()]
        if (planned := planned_downloads(context)).is_offline:
            self.notes.append("The hub cannot be asked, so sizes and new revisions are not known.")
        downloads = dict.fromkeys(planned.downloads)
        refused = [planned.refusals[download.name] for download in downloads if download.name in planned.refusals]
        return {
            "format": 1,
            "downloads": list(map(vars, downloads)),
            "corpora": corpora,
            "cells": cells,
            "requests": sum(cell["requests"] for cell in cells),
            "exact": all(cell["exact"] for cell in cells),
            "prompt": prompt,
            "notes": list(dict.fromkeys([*registry.notes, *self.notes])),
            "problems": list(dict.fromkeys([*map(str, self.problems), *refused])),
        }

    @cached_property
    def _is_at_rest(self) -> bool:
        return is_at_rest(self.context)

    def _first_prompt(self, cells: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
        """Return a prompt of the newest checkpoint that has any to answer, or else of the newest."""
        tasks = {tuple(task.key): task for task in self.context.plan.tasks}
        newest = [*self.context.plan.registry.newest_first(), *self.context.plan.checkpoints]
        for cell in sorted(cells, key=lambda cell: (cell["action"] != "predict", newest.index(cell["checkpoint"]))):
            name, task = cell["checkpoint"], tasks[cell["benchmark"], cell["suite"]]
            if cell["action"] != "skip" and not self.context.checkpoint(name).results_only:
                with self._collecting_problems(checkpoint_label(name)), suppress(NotBuiltError):
                    if prompt := first_prompt(self.context, name, task):
                        return prompt
        return None

    @contextmanager
    def _collecting_problems(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (VevError, OSError) as error:
            self.problems.append(Failure(subject, describe(error)))

    def _survey_corpus(self, name: str) -> dict[str, Any]:
        context, home, section = self.context, self.context.home, self.context.plan.corpora[name]
        setting = section.index or section.path
        if setting and name in context.settings.corpora and not exists(home.locate(setting)):
            raise VevError(f"{home.locate(setting)} is not there. Correct it under [corpora.{name}].")
        if section.repo:
            plan_download(context, section.repo, "dataset", section.revision, section.files or ["*"])
        if not section.hash_only:
            plan_download(context, embedding.MODEL, "model", None, embedding.FILES)
        action = "none" if section.index else "update" if index_path(home, name).exists() else "index"
        return {"name": name, "action": action, "hash_only": section.hash_only}

    def _survey_benchmark(self, task: Task) -> None:
        context, benchmark, section = self.context, task.benchmark, self.context.settings.of_benchmark(task.name)
        try:
            raw_benchmark(context, task.name)
        except NotBuiltError:
            source = None if section.path else benchmark.source
            if stored_table(context, task.name):
                self.notes.append(f"The rows and images of {task.name} are not counted until a run reads them.")
            elif isinstance(source, HubSplit):
                self._survey_split(task, source)
            elif isinstance(source, HubDataset):
                size, source = None if section.repo else benchmark.download_bytes, hub_source(source, section)
                files = list(filter(None, (source.files, source.media)))
                plan_download(context, source.repo, "dataset", source.revision, files, size)
                for other in source.companions:
                    plan_download(context, other.repo, "dataset", other.revision, [other.files])
            elif isinstance(source, Archives):
                archives = context.home.downloads / "archives"
                if lacking := [file.url for file in source.files if not file.path(archives).exists()]:
                    size = benchmark.download_bytes if len(lacking) == len(source.files) else None
                    planned_downloads(context).downloads.append(Download("dataset", " and ".join(lacking), size))
        self.counter.at_most(task)  # This reads a local copy, and so finds its faults.
        with suppress(NotBuiltError):
            self.problems += items(context, task).failures
            self.notes += [f"{task.label}: {line}" for line in describe_text_only(items(context, task).frame)]

    def _survey_split(self, task: Task, source: HubSplit) -> None:
        home, planned = self.context.home, planned_downloads(self.context)
        self.notes.append(
            f"The rows of {task.name}, and any image files that they name, are not counted until a run reads them."
        )
        try:
            listing = source.listing(home.downloads, home.scratch)
        except HubUnreachableError:
            planned.is_offline = True
            planned.downloads.append(Download("dataset", source.repo))
        else:
            tables = list(map(glob.escape, source.choose(listing).tables))
            plan_download(self.context, source.repo, "dataset", listing["commit"], tables)

    def _survey_checkpoint(self, checkpoint: str, tasks: list[Task]) -> list[dict[str, Any]]:
        if not self._is_downloaded(checkpoint):
            return [_cell(checkpoint, task, "predict", self.counter.at_most(task), exact=False) for task in tasks]
        (backend := backend_for(self.context, checkpoint)).runnable(tasks)
        stored, entry, cells = last_cells(self.context, checkpoint), self.context.checkpoint(checkpoint), []
        for task in tasks:
            state, _ = state_of(self.context, task, checkpoint, stored)
            requests, exact = 0, True
            is_done = state == "done" or (state == "stopped" and (entry.results_only or self._is_at_rest))
            if is_done or state == "skipped" or (entry.results_only and state == "missing"):
                cells.append(_cell(checkpoint, task, "none" if is_done else "skip"))
                continue
            if backend.capabilities.answers_requests and not entry.results_only:
                requests, exact = self._count(checkpoint, task)
                exact &= not (requests and self.context.plan.is_quick(checkpoint))
            cells.append(
                _cell(checkpoint, task, "predict" if requests or not exact else "score", requests, exact=exact)
            )
        return cells

    def _survey_variants(self, checkpoint: str, tasks: list[Task]) -> Iterator[dict[str, Any]]:
        """Yield a cell for each task whose variants a run would ask. It counts the language model's requests too."""
        context, size = self.context, self.context.settings.diagnose.items
        for task in (task for task in variants_to_ask(context, checkpoint) or () if task in tasks):
            if language_model := language_model_of(context, checkpoint):
                self._is_downloaded(language_model)
            try:
                parts = variant_cells(context, checkpoint, task, size)
                counts = [self._count(model, variant) for _, variant, model in parts]
            except NotBuiltError:
                counts = [(min(size, self.counter.at_most(task)) * (MOST_OPTIONS + bool(language_model)), False)]
                self.notes.append("The variants take one request for each option, and the options are not read yet.")
            requests, exact = sum(count for count, _ in counts), all(is_exact for _, is_exact in counts)
            action = "predict" if requests or not exact else "score"
            yield _cell(checkpoint, task, action, requests, exact=exact) | {"variants": True}

    def _count(self, model: str, task: Task) -> tuple[int, bool]:
        try:
            return self.counter.count(model, task)
        except NotBuiltError:
            return self.counter.at_most(task), False

    def _is_downloaded(self, model: str) -> bool:
        """Return whether a checkpoint or a judge has all its files. If not, they join the planned downloads."""
        with suppress(NotBuiltError):
            provenance_of(self.context, model)
            return True
        return False

    def _survey_scoring(self, task: Task) -> None:
        context, benchmark, section = self.context, task.benchmark, self.context.settings.of_benchmark(task.name)
        for need in benchmark.needs:
            if (need.waived_by and getattr(section, need.waived_by)) or need.is_met(context.home.downloads):
                continue
            if need.remedy:
                self.notes.append(f"{task.name} is scored only in part without {need.name}. {need.remedy()}")
            else:
                planned_downloads(context).downloads.append(Download("scorer", f"{task.name}: {need.name}"))
        if task.judge:
            role = "Replies to {} that the rules cannot read go to" if benchmark.grades_answers else "{} is graded by"
            self.notes.append(f"{role.format(task.name)} the judge {task.judge}, whose requests are not counted.")
            with self._collecting_problems(f"judge {task.judge}"):
                self._is_downloaded(judge_entry(task.judge))
        if benchmark.judging and task.judge:
            prompt = benchmark.judging.instructions
            fetched = context.home.downloads / "judge-prompts"
            if (
                isinstance(prompt, PinnedText)
                and not section.judge_prompt
                and not any(fetched.glob(f"{prompt.sha256}.*"))
            ):
                planned_downloads(context).downloads.append(Download("judge's prompt", prompt.url))
        elif benchmark.judging and task.metrics[0].judged:
            self.notes.append(f"{task.name} has no `{task.metrics[0].name}` without a judge. Add [judges.NAME].")


def _cell(checkpoint: str, task: Task, action: str, requests: int = 0, *, exact: bool = True) -> dict[str, Any]:
    about = {"checkpoint": checkpoint, "benchmark": task.name, "suite": task.suite_name}
    return {**about, "action": action, "requests": requests, "exact": exact}
