"""The settings and other files that vev reads, which no command may write over."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from vev_assets.config.home import Home
from vev_assets.config.settings import Settings, load_settings
from vev_assets.config.validation import validate
from vev_assets.core.errors import VevError
from vev_assets.sources.corpora.files import is_image_file

_OF_A_MODEL = ("*config.json", "*.index.json", "*token*", "*.jinja", "*.safetensors", "*.bin")


def valid_settings(home: Home) -> Settings:
    settings = load_settings(home.settings)
    try:
        validate(settings)
    except VevError as error:
        raise VevError(f"{home.settings}: {error}") from error
    return settings


def inputs_of(home: Home) -> list[Path]:
    """Return the files and folders that the settings name, and those of the home that later runs read."""
    settings = load_settings(home.settings)
    listed = [*settings.checkpoints.values(), *settings.judges.values(), *settings.language_models.values()]
    models = [*listed, settings.watch, *settings.watch.folders, *settings.watch.repos]
    named = [
        *(path for section in settings.benchmarks.values() for path in (section.path, section.judge_prompt)),
        *(path for section in settings.corpora.values() for path in (section.path, section.images, section.index)),
        *(path for section in listed for path in section.replies.values()),
        *(section.factory.rpartition(":")[0] for section in models if section.factory),
        *(re.sub(r":\w+$", "", section.scorer or section.module or "") for section in settings.benchmarks.values()),
        *(section.examples for section in (settings.run, *settings.benchmarks.values(), *models)),
    ]
    folders = [*(spec.model for spec in listed), *(path for spec in models for path in (spec.base, spec.processor))]
    saved = (file for path in filter(None, folders) for glob in _OF_A_MODEL for file in home.resolve(path).glob(glob))
    kept = [home.settings, home.database, home.predictions, home.history, home.indexes, home.downloads]
    return [*kept, *saved, *(home.resolve(path) for path in named if path)]


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that is an input, or lies in a folder that is one, under whatever name."""
    present = [path for path in inputs if path.exists()]
    for output in (path for path in outputs if path.exists()):
        places = [output, *output.resolve().parents, *Path(os.path.abspath(output)).parents]  # noqa: PTH100
        if read := next((path for path in present if any(map(path.samefile, places))), None):
            how = "one of the files" if read.samefile(output) else f"in {read}, among the files"
            raise VevError(f"{output} is {how} that vev reads, and would be lost. Write it somewhere else.")


def check_text_output(output: Path, inputs: Iterable[Path]) -> None:
    """Check as `check_outputs` does, and refuse any image too, since a table may name one anywhere."""
    check_outputs([output], [*inputs, output] if is_image_file(output.name) else inputs)
