"""Refuse settings that are each well formed, but name what is not there or contradict each other."""

import re
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import urlsplit

from vev_assets.benchmarks import built_in, canonical
from vev_assets.benchmarks.base import IMAGE_TAG, Benchmark
from vev_assets.benchmarks.outside import installed
from vev_assets.config.benchmarks import Origin, benchmark_names, check_section, origin_of
from vev_assets.config.settings import (
    BenchmarkSettings,
    CheckpointSettings,
    ModelSettings,
    PromptSettings,
    ServerSettings,
    Settings,
)
from vev_assets.core.errors import VevError, suggest
from vev_assets.core.names import fold, identifier
from vev_assets.suites import AVERAGE, OVERALL, POOLED, SUITES

NOT_IN_PARTITION_KEYS = re.compile(r"[|,\[\]\x00-\x1f\ud800-\udfff]|\.\.\.|^\s*$")
_OF_TRAINING = ("trained_on", "overlaps", "held_out", "group", "training_seconds", "language_model")
_OF_ANY_CHECKPOINT = (*_OF_TRAINING, "coordinates", "resized_max_pixels", "split_thinking")
_ONLY_FOR_A_CHECKPOINT = {
    "judges": (*_OF_ANY_CHECKPOINT, *PromptSettings.model_fields, "replies", "cue", "labels"),
    "language_models": (*_OF_TRAINING, "replies", "labels"),
}
_OF_REPLIES = ("id_column", "reply_column")
_OF_A_SERVER = (*ServerSettings.model_fields, *PromptSettings.model_fields, "model", "revision", "options")
_SET_FOR_VLLM = (  # vev sets these arguments itself, or they would have vLLM run another model or leave this machine.
    *("model", "tokenizer", "revision", "hf_config_path", "load_format", "dtype", "trust_remote_code", "runner"),
    *("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "distributed_executor_backend"),
    *("generation_config", "override_generation_config", "logprobs_mode", "max_logprobs", "mm_processor_kwargs"),
    *("enable_lora", "max_lora_rank", "worker_extension_cls", "hf_token"),
)


def validate(settings: Settings) -> None:
    _check_names(settings)
    _check_benchmarks(settings)
    for table in ("checkpoints", "judges", "language_models"):
        for name, section in getattr(settings, table).items():
            _check_source(settings, table, name, section)
    _check_language_models(settings)
    _check_factories(settings)
    _check_engines(settings)
    _check_corpora(settings)
    _check_overlaps(settings)


def check_weights(settings: Settings, benchmarks: Collection[str]) -> None:
    weights = settings.run.weights
    _require_known(weights, benchmarks, "run.weights names", ", which is not among the benchmarks that run")
    if not any(weights.get(name, 1) for name in benchmarks):
        raise VevError("run.weights gives every benchmark 0. Give at least one a weight above that.")


def model_sections(settings: Settings) -> dict[str, ModelSettings]:
    watch = settings.watch
    return {
        **{f"checkpoints.{name}": section for name, section in settings.checkpoints.items()},
        **{f"judges.{name}": section for name, section in settings.judges.items()},
        **{f"language_models.{name}": section for name, section in settings.language_models.items()},
        "watch": watch,
        **{f"watch.folders: {folder.path}": watch.for_checkpoint(folder, folder.path) for folder in watch.folders},
        **{f"watch.repos: {repo.repo}": watch.for_checkpoint(repo, repo.repo) for repo in watch.repos},
    }


def _require_known(names: Iterable[str], known: Collection[str], before: str, after: str) -> None:
    """Fail on the first unknown name, quoted between the two parts of the message, and suggest a known one."""
    if unknown := [name for name in names if name not in known]:
        raise VevError(f"{before} {unknown[0]!r}{after}. {suggest(unknown[0], known)}")


def _check_names(settings: Settings) -> None:
    for name in (*settings.benchmarks, *settings.checkpoints, *settings.corpora, *settings.judges):
        if NOT_IN_PARTITION_KEYS.search(name):
            raise VevError(f"the name {name!r} is blank or holds one of | , [ ] ... Choose another.")
    for name, section in settings.benchmarks.items():
        if name in SUITES or name in (POOLED, OVERALL, AVERAGE):
            raise VevError(f"[benchmarks.{name}] uses a reserved name. Give a suite's settings to its benchmarks.")
        _check_definition(name, section)
        if section.path and (section.repo or section.revision):
            raise VevError(
                f"[benchmarks.{name}] has a `path`, so `repo` and `revision` do nothing. Keep one or the other."
            )


def _check_benchmarks(settings: Settings) -> None:
    judges = {f"benchmarks.{name}": section.judge for name, section in settings.benchmarks.items()}
    for header, judge in {"run": settings.run.judge, **judges}.items():
        if judge:
            _require_known([judge], settings.judges, f"{header}.judge names", f", but there is no [judges.{judge}]")
    for name, section in settings.benchmarks.items():
        if origin_of(name, section) is Origin.BUILT_IN:  # The others are checked when a run loads them.
            check_section(name, section, built_in()[name])


def _check_definition(name: str, section: BenchmarkSettings) -> None:
    """Check that a section says where its benchmark comes from, and names one way of scoring it."""
    header, origin = f"[benchmarks.{name}]", origin_of(name, section)
    if section.built_in and (section.module or origin is not Origin.BUILT_IN):
        raise VevError(f"{header} is no built-in benchmark. Remove `built_in`.")
    if origin is not Origin.TABLE:
        if keys := section.table_keys or (["numeric_answers"] if section.numeric_answers else []):
            what = "built in" if origin is Origin.BUILT_IN else "defined by its code"
            raise VevError(f"{name} is {what}, and `{keys[0]}` is for a table of your own. Remove it from {header}.")
        return
    if not (section.path or section.repo):
        if section.table_keys and canonical(name) in built_in():
            raise VevError(
                f"{name} is built in, and `{section.table_keys[0]}` is for a table of your own. "
                f"Remove it from {header}."
            )
        raise VevError(
            f"{header} is not built in, so it needs a `path` to your table, a hub `repo` or a `module`. "
            + suggest(name, [*built_in(), *installed()])
        )
    ways = [key for key in ("scorer", "rubric", "judge_prompt") if getattr(section, key)]
    if section.metric and (section.metric != "judge" or section.scorer):
        ways.insert(0, "metric")
    if len(ways) > 1:
        raise VevError(f"{header} has both `{ways[0]}` and `{ways[1]}`, but is scored in one way. Remove one.")
    if section.answer_by == "logits" and (section.metric == "judge" or (ways and ways != ["metric"])):
        raise VevError(f"{header} is scored on written replies. Remove `answer_by`.")
    if IMAGE_TAG in map(identifier, section.breakdowns):
        raise VevError(f"{header} cannot be broken down by `{IMAGE_TAG}`. Remove it from `breakdowns`.")


def _check_source(settings: Settings, table: str, name: str, section: CheckpointSettings) -> None:
    """Check that a model is either loaded, or served, or has left only its replies."""
    header, given = f"[{table}.{name}]", section.model_fields_set
    benchmarks = benchmark_names(settings) if section.replies else []
    if idle := given.intersection(_ONLY_FOR_A_CHECKPOINT.get(table, ())):
        raise VevError(f"{header} has `{min(idle)}`, which is only for a checkpoint. Remove it.")
    if not (section.model or section.replies):
        raise VevError(f"`{table}.{name}.model` is missing. Add it.")
    _require_known(section.replies, benchmarks, f"{header} has replies to", ", which is no benchmark")
    if section.replies or section.url:
        key, taken = ("replies", ("replies", "model", *_OF_REPLIES)) if section.replies else ("url", _OF_A_SERVER)
        if idle := given - {*taken, *_OF_ANY_CHECKPOINT}:
            raise VevError(f"{header} has `{key}`, so `{min(idle)}` does nothing. Remove one.")
    elif idle := given & set(_OF_REPLIES):
        raise VevError(f"{header} has `{min(idle)}`, but no `replies`. Add them, or remove it.")
    elif idle := given & set(ServerSettings.model_fields):
        raise VevError(f"{header} has `{min(idle)}`, but no `url`. Add one, or remove it.")
    if section.url:
        _check_server(header, section)


def _check_server(header: str, section: CheckpointSettings) -> None:
    """Check a server's settings. A wrong value is not repeated, since it may be an API key."""
    try:
        url = urlsplit(section.url or "")
        is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "@" in url.netloc or url.query or url.fragment:
        raise VevError(f'{header} needs a `url` like "http://localhost:8000/v1", with no password and no query.')
    if section.api_key_env and not re.fullmatch(r"[A-Za-z_]\w{0,63}", section.api_key_env):
        raise VevError(f"{header} needs a variable's name as `api_key_env`, such as OPENAI_API_KEY, and not the key.")


def _check_language_models(settings: Settings) -> None:
    named = {header: model.language_model for header, model in model_sections(settings).items() if model.language_model}
    for header, name in named.items():
        absent = ", but there is no such section under [language_models]. Add one, with its `model`"
        _require_known([name], settings.language_models, f"{header}.language_model names", absent)
    if unused := [name for name in settings.language_models if name not in named.values()]:
        raise VevError(
            f'[language_models.{unused[0]}] is not used. Set language_model = "{unused[0]}" for the checkpoints that '
            "were built on it."
        )


def _check_factories(settings: Settings) -> None:
    for header, section in model_sections(settings).items():
        if section.options and not (section.factory or getattr(section, "url", None) or section.engine == "vllm"):
            raise VevError(f"[{header}] has `options`, but no `factory` or `url` to take them. Add one or remove them.")
        if section.factory and (key := "base" if section.base else section.processor and "processor"):
            raise VevError(f"[{header}] has a `factory`, so `{key}` does nothing. Pass it in `options`.")


def _check_engines(settings: Settings) -> None:
    for header, section in model_sections(settings).items():
        if section.engine != "vllm":
            continue
        if section.factory:
            raise VevError(f"[{header}] has a `factory`, which vLLM cannot run. Remove it or `engine`.")
        if not settings.vllm.environment:
            raise VevError(f"[{header}] runs on vLLM. Set `environment` under [vllm] to the folder it is installed in.")
        if taken := [name for name in section.options if name in _SET_FOR_VLLM]:
            raise VevError(f"[{header}] has `{taken[0]}` in `options`, but vev decides that for vLLM. Remove it.")


def _check_corpora(settings: Settings) -> None:
    for name, corpus in settings.corpora.items():
        if not (corpus.path or corpus.repo or corpus.index):
            raise VevError(f"[corpora.{name}] needs a `path`, a hub `repo` or an `index`. Add one.")
        idle = ("repo", "revision", "files") if corpus.index else ("repo", "revision") if corpus.path else ()
        if key := next((key for key in idle if getattr(corpus, key)), None):
            source = "index" if corpus.index else "path"
            raise VevError(f"[corpora.{name}] has `{source}`, so `{key}` does nothing. Remove one.")


def _check_overlaps(settings: Settings) -> None:
    known = [*SUITES, *benchmark_names(settings)]
    declared = {header: section.overlaps for header, section in model_sections(settings).items()}
    declared |= {f"corpora.{name}": corpus.overlaps for name, corpus in settings.corpora.items()}
    for header, names in declared.items():
        _require_known(names, known, f"{header}.overlaps names", ", which is no benchmark")


def check_domains(settings: Settings, run: Sequence[Benchmark]) -> None:
    """Check each `held_out` against the run's domain sets, or against the built-in ones if it has none."""
    among = [benchmark for benchmark in run if benchmark.classes] or built_in().values()
    sets = {benchmark.name: benchmark.classes.domains for benchmark in among if benchmark.classes}
    known = [f"{prefix}{domain}" for name, domains in sets.items() for domain in domains for prefix in ("", f"{name}/")]
    for header, section in model_sections(settings).items():
        if (domain := section.held_out) and fold(domain) not in map(fold, known):
            raise VevError(f"{header}.held_out names {domain!r}, which the run lacks. {suggest(domain, known)}")
