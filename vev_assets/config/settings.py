"""Declare the shape of vev.toml, and explain what is wrong with one."""

import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from vev_assets.benchmarks import canonical, user_columns
from vev_assets.benchmarks.namesakes import is_users_table
from vev_assets.benchmarks.user_options import NumericAnswers
from vev_assets.benchmarks.user_scorers import MetricName
from vev_assets.config.home import Home
from vev_assets.config.toml import read_toml
from vev_assets.config.urls import check_urls
from vev_assets.core.coordinates import Convention
from vev_assets.core.errors import VevError, excerpt, suggest
from vev_assets.core.names import identifier
from vev_assets.prompts.templates import STANDARD_FIELDS, placeholders
from vev_assets.sources.stores.urls import without_credentials
from vev_assets.sources.text import encoding_named
from vev_assets.stats.readings import Headline

T = TypeVar("T")
Count = Annotated[int, Field(gt=0)]
Side = Annotated[int, Field(ge=32)]
Text = Annotated[str, Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(encoding_named)]
Seconds = Annotated[float, Field(gt=0, le=1e10)]
Samples = Annotated[int, Field(gt=0, le=256)]
AnswerBy = Literal["logits", "generation"]
Dtype = Literal["float32", "bfloat16", "float16"]
_FREE_TEXTS = ("cue", "options", "template", "system", "rubric")  # which may hold newlines
_OF_A_TABLE = ("metric", "scorer", "rubric", "columns", "cluster", "breakdowns", "config", "split")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _check_escapes(text: str) -> str:
    if escaped := re.search(r"[\b\f]|[\t\r](?=[a-z]{2})", text):
        written = {"\b": r"\b", "\f": r"\f", "\t": r"\t", "\r": r"\r"}[escaped[0]]
        raise ValueError(
            f"Between double quotes, {written} is one character. Use single quotes, or double the backslash"
        )
    return text.replace("\r\n", "\n")


def _check_template(template: str) -> str:
    names = placeholders(template)
    for name in STANDARD_FIELDS:
        if re.search(rf"\{{\{{ *{name} *\}}\}}|\{{ +{name} +\}}", template):
            raise ValueError(f"Write {{{name}}}, with one pair of braces and no spaces")
        if name not in names and (near := get_close_matches(name, names, 1, 0.85)):
            raise ValueError(f"It has {{{near[0]}}}, which is not {{{name}}}. Correct it")
    return template


Prose = Annotated[str, AfterValidator(_check_escapes)]
TrackerName = Annotated[Literal["mlflow", "wandb"], BeforeValidator(_lowered)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, given: object) -> object:
        """Read `Max-Side` as `max_side`, unless both are there."""
        if not isinstance(given, dict):
            return given
        spellings = Counter(map(identifier, given))
        known = {name for name in cls.model_fields if spellings[name] == 1}
        return {identifier(key) if identifier(key) in known else key: value for key, value in given.items()}


class PromptSettings(Section):
    """How a model is asked. A checkpoint's settings go before a benchmark's, and those before the run's."""

    template: Annotated[Prose, AfterValidator(_check_template)] | None = None
    system: Prose | None = None
    examples: str | None = None
    thinking: bool | None = None
    max_new_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=5)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Count | None = None


class RunSettings(PromptSettings):
    benchmarks: Annotated[list[str], Field(min_length=1)] | None = None
    limit: Count | None = None
    baseline: str | None = None
    max_side: Side | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    device: Annotated[list[Text], Field(min_length=1), BeforeValidator(_listed)] = ["auto"]
    dtype: Dtype | None = None
    batch_size: Count | None = None
    batch_tokens: Count | None = None
    samples: Samples | None = None
    answer_by: AnswerBy = "logits"
    reading: Headline = "answer"
    judge: str | None = None
    router_items: Annotated[int, Field(ge=0)] = 200
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.8
    weights: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = {}  # in the overall mean, by benchmark


class BenchmarkSettings(PromptSettings):
    path: Text | None = None
    repo: Text | None = None
    revision: Text | None = None
    encoding: Encoding | None = None
    built_in: bool | None = None  # It says which is meant, where a table has a built-in benchmark's name.
    module: Text | None = None
    config: Text | None = None
    split: Text | None = None
    columns: dict[str, Annotated[list[str], BeforeValidator(_listed)]] = {}
    cluster: Text | None = None
    breakdowns: Annotated[list[Text], BeforeValidator(_listed)] = []
    metric: Annotated[MetricName, BeforeValidator(_lowered)] | None = None
    scorer: Text | None = None
    rubric: Annotated[Prose, Field(pattern=r"\S")] | None = None
    numeric_answers: NumericAnswers | None = None
    limit: Count | None = None
    max_side: Side | None = None
    samples: Samples | None = None
    answer_by: AnswerBy | None = None
    prompt: Text | None = None
    judge: str | None = None
    judge_prompt: Text | None = None
    max_images: Count | None = None
    example_images: Annotated[int, Field(ge=0)] | None = None
    unsandboxed_code: bool = False
    geocoding: bool = False

    @field_validator("columns")
    @classmethod
    def _names_of_vevs(cls, columns: dict[str, list[str]]) -> dict[str, list[str]]:
        for name, theirs in columns.items():
            if identifier(name) not in user_columns.NAMES:
                raise ValueError(
                    f'vev has no column {name!r}. Put its name first and yours second, as in question = "query". '
                    + suggest(name, user_columns.NAMES).removesuffix(".")
                )
            if len(theirs) > 1 and identifier(name) not in user_columns.OF_SEVERAL:
                raise ValueError(f"Give `{name}` one column")
        return {identifier(name): [identifier(text) for text in theirs if text] for name, theirs in columns.items()}

    @property
    def table_keys(self) -> list[str]:
        """Return the settings that it has which only a user's table takes."""
        return [key for key in _OF_A_TABLE if getattr(self, key)]

    @property
    def is_users(self) -> bool:
        """Return whether it defines a benchmark itself, whatever else has its name."""
        return bool(self.module or self.built_in is False or (self.table_keys and not self.built_in))


class CueSettings(Section):
    choice: str | None = None
    noul: str | None = None


class ModelSettings(PromptSettings):
    """The settings for running and judging a checkpoint, whether it is listed or watched."""

    base: Text | None = None
    processor: Text | None = None
    factory: Text | None = None
    options: dict[str, Any] = {}
    trained_on: list[str] = []
    overlaps: list[str] = []
    cue: CueSettings = CueSettings()
    dtype: Dtype | None = None
    engine: Annotated[Literal["built-in", "vllm"], BeforeValidator(_lowered)] = "built-in"
    shards: Count = 1
    trust_remote_code: bool = False
    allow_pickle: bool = False
    labels: list[Text] = []
    held_out: Text | None = None
    group: Text | None = None
    coordinates: Convention | None = None
    resized_max_pixels: Count | None = None
    split_thinking: bool = False
    language_model: Text | None = None  # the one that it was built on, by its name under [language_models]

    @field_validator("cue", mode="before")
    @classmethod
    def _one_cue_for_both_kinds(cls, cue: object) -> object:
        return {"choice": cue, "noul": cue} if isinstance(cue, str) else cue


class ServerSettings(Section):
    url: Text | None = None
    api_key_env: Text | None = None
    concurrency: Annotated[int, Field(gt=0, le=1024)] = 8
    timeout: Annotated[float, Field(gt=0, le=86400)] = 120
    retries: Annotated[int, Field(ge=0, le=100)] = 5
    top_logprobs: Annotated[int, Field(ge=0)] = 20


class CheckpointSettings(ModelSettings, ServerSettings):
    model: str = ""  # empty for recorded replies
    revision: Text | None = None
    replies: dict[str, Text] = {}
    id_column: Text | None = None
    reply_column: Text | None = None
    encoding: Encoding | None = None
    training_seconds: Seconds | None = None

    @property
    def has_weights(self) -> bool:
        """Return whether `model` names a folder or a repository of the hub."""
        return not (self.url or self.replies)


class WatchedFolder(ModelSettings):
    path: Text


class WatchedRepo(ModelSettings):
    repo: Text
    revision: Text | None = None


class WatchSettings(ModelSettings):
    folders: list[WatchedFolder] = []
    repos: list[WatchedRepo] = []
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 5
    hub_minutes: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 5
    quick: bool = False
    margin: Annotated[float, Field(gt=0, le=100)] | None = None  # in percentage points
    log_to: Annotated[list[TrackerName], BeforeValidator(_listed)] = []

    @field_validator("folders", "repos", mode="before")
    @classmethod
    def _a_name_alone(cls, sources: object, about: ValidationInfo) -> object:
        if not isinstance(sources := _listed(sources), list):
            return sources
        key = "path" if about.field_name == "folders" else "repo"
        return [{key: source} if isinstance(source, str) else source for source in sources]

    def for_checkpoint(self, source: ModelSettings, model: str, revision: str | None = None) -> CheckpointSettings:
        """Return a watched checkpoint's settings. What its folder or repository does not set comes from [watch]."""
        given = source.model_fields_set
        chosen = {key: getattr(source if key in given else self, key) for key in ModelSettings.model_fields}
        return CheckpointSettings(model=model, revision=revision, **chosen)


class CorpusSettings(Section):
    path: Text | None = None
    repo: Text | None = None
    revision: Text | None = None
    files: Annotated[list[Text], BeforeValidator(_listed)] = []
    images: Text | None = None
    index: Text | None = None
    encoding: Encoding | None = None
    hash_only: bool = False
    overlaps: list[str] = []


class CacheSettings(Section):
    path: Text | None = None
    max_gb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 20
    checkpoints_gb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 50

    def location(self, home: Home) -> tuple[Path, int]:
        """Return the feature cache's folder, and the most bytes that it may hold."""
        return home.resolve(self.path) if self.path else home.cache("features"), round(self.max_gb * 10**9)


class ReportSettings(Section):
    images: bool = True


class DiagnoseSettings(Section):
    every_checkpoint: bool = False
    items: Count = 200  # of each benchmark


class ClusterSettings(Section):
    redis: Text = "redis://127.0.0.1:6379/0"
    postgres: Text = "postgresql://127.0.0.1:5432/vev"


class VllmSettings(Section):
    environment: Text | None = None
    variables: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = {}
    start_seconds: Annotated[float, Field(gt=0, le=86400)] = 1800


class Settings(Section):
    format: Literal[1] = 1
    run: RunSettings = RunSettings()
    benchmarks: dict[str, BenchmarkSettings] = {}
    checkpoints: dict[str, CheckpointSettings] = {}
    judges: dict[str, CheckpointSettings] = {}
    language_models: dict[str, CheckpointSettings] = {}
    corpora: dict[str, CorpusSettings] = {}
    watch: WatchSettings = WatchSettings()
    cache: CacheSettings = CacheSettings()
    report: ReportSettings = ReportSettings()
    diagnose: DiagnoseSettings = DiagnoseSettings()
    cluster: ClusterSettings | None = None
    vllm: VllmSettings = VllmSettings()

    def of_benchmark(self, name: str) -> BenchmarkSettings:
        return self.benchmarks.get(name, BenchmarkSettings())


STARTER = Settings(
    checkpoints={
        "smolvlm": CheckpointSettings(model="HuggingFaceTB/SmolVLM-256M-Instruct", trained_on=["starter"]),
    },
    watch=WatchSettings(
        folders=[
            WatchedFolder(
                path="downloads/starter-run",
                factory="vev_assets.starter.model:build",
                cue=CueSettings(choice="Answer:"),
                trained_on=["starter"],
            )
        ]
    ),
)


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return STARTER
    try:
        settings = Settings.model_validate(read_toml(path, free=_FREE_TEXTS))
    except ValidationError as error:
        raise VevError("\n".join(f"{path}: {_explain(fault)}" for fault in error.errors())) from None
    try:
        check_urls(settings)
    except VevError as error:
        raise VevError(f"{path}: {error}") from error
    return _with_canonical_names(_with_namesakes_marked(settings, Home(path.parent)))


def _with_namesakes_marked(settings: Settings, home: Home) -> Settings:
    """Set `built_in` to false where the `path` under a built-in benchmark's name is a table of the user's."""
    benchmarks = dict(settings.benchmarks)
    for name, section in benchmarks.items():
        is_undecided = section.built_in is None and not section.is_users
        if (
            is_undecided
            and section.path
            and is_users_table(canonical(name), home.resolve(section.path), section.encoding)
        ):
            benchmarks[name] = section.model_copy(update={"built_in": False})
    return settings.model_copy(update={"benchmarks": benchmarks})


def _with_canonical_names(settings: Settings) -> Settings:
    def rename(by_benchmark: Mapping[str, T]) -> dict[str, T]:
        spellings = Counter(map(canonical, by_benchmark))  # Two spellings of one name stay apart.
        kept = {key for key in by_benchmark if spellings[canonical(key)] > 1 or key in users}
        return {key if key in kept else canonical(key): value for key, value in by_benchmark.items()}

    users = {name for name, section in settings.benchmarks.items() if section.is_users}
    benchmarks = rename(settings.benchmarks)
    spelt = {canonical(name): name for name in users if canonical(name) not in benchmarks}

    def respell(name: str) -> str:
        return name if name in benchmarks else spelt.get(canonical(name), canonical(name))

    names, weights = list(map(respell, settings.run.benchmarks or ())), settings.run.weights
    if len(set(map(respell, weights))) == len(weights):
        weights = {respell(name): weight for name, weight in weights.items()}
    checkpoints = {
        name: section.model_copy(update={"replies": rename(section.replies)}) if section.replies else section
        for name, section in settings.checkpoints.items()
    }
    run = settings.run.model_copy(update={"benchmarks": names or None, "weights": weights})
    return settings.model_copy(update={"run": run, "benchmarks": benchmarks, "checkpoints": checkpoints})


def _explain(fault: ErrorDetails) -> str:
    where = [str(step) for step in fault["loc"]]
    name = ".".join(where)
    if fault["type"] == "missing":
        return f"`{name}` is missing. Add it."
    if fault["type"] == "extra_forbidden":
        if where[-1] in ("api_key", "key", "token"):
            return f"`{name}` is not a setting: no key is ever stored. Set `api_key_env` to the variable that holds it."
        if where[-1] == "samples" and len(where) > 1:
            return f"`{name}` belongs under [run] or [benchmarks.NAME], since all checkpoints get the same items."
        if len(where) == 1 and name in RunSettings.model_fields:
            return f"`{name}` belongs under [run]."
        if where[-1] in ("quick", "margin"):
            return f"`{name}` belongs under [watch]."
        if where[0] == "checkpoints" and isinstance(fault["input"], dict) and "model" in fault["input"]:
            return f'a name with a dot needs quotes: [checkpoints."{".".join(where[1:])}"].'
        return f"`{name}` is not a setting. {suggest(where[-1], _section_at(where[:-1]).model_fields)}"
    wanted = "Input should be a table of settings" if fault["type"] == "model_type" else fault["msg"]
    wanted = wanted.removeprefix("Value error, ").replace("Input", "It")
    given = excerpt(without_credentials(repr(fault["input"])))
    return f"`{name}` is {given}. {wanted}{'' if wanted.endswith('?') else '.'}"


def _section_at(steps: list[str]) -> type[Section]:
    section: Any = Settings
    for step in steps:
        section = get_args(section)[-1] if get_args(section) else section.model_fields[step].annotation
        if NoneType in get_args(section):
            section = get_args(section)[0]
    return section  # type: ignore[no-any-return]
