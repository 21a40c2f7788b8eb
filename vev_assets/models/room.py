"""Tell whether a second model can be opened while the engine of another is still in use."""

from dataclasses import replace

import psutil

from vev_assets.models.checkpoint import WEIGHTS, matching_files
from vev_assets.models.device import free_memory
from vev_assets.models.factories import is_imported_anew
from vev_assets.models.protocol import ModelSpec

_HEADROOM = 2  # So many times the size of a model must be free, since it also needs room to run.


def share_a_base(held: ModelSpec, new: ModelSpec) -> bool:
    """Tell whether opening either only changes the adapter on the model in memory."""
    first, second = (replace(spec, adapter=None, processor=None, device="", devices=()) for spec in (held, new))
    return first == second and not (held.factory or held.vllm)


def fit_together(held: ModelSpec, new: ModelSpec) -> bool:
    """Tell whether both can run in this process. A pool or vLLM has one model, and takes its devices for it."""
    if any(spec.vllm or spec.shards or len(spec.devices) > 1 for spec in (held, new)):
        return False
    if held.factory and new.factory and not (held.factory.root == new.factory.root and is_imported_anew(held.factory)):
        return False  # They could overwrite each other's global variables.
    if held.device.startswith("cuda"):
        from torch import cuda

        used, free = cuda.memory_allocated(held.device), free_memory(held.device)
    else:
        used, free = psutil.Process().memory_info().rss, psutil.virtual_memory().available
    weights = sum(path.stat().st_size for path in matching_files(new.folder, WEIGHTS))
    return free >= _HEADROOM * max(used, weights * (2 if new.dtype == "float32" else 1))
