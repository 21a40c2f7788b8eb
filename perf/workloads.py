"""The model, the images and the questions that the benchmarks share."""

import argparse
import platform
import random
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from vev_assets.core.hashing import digest_bytes
from vev_assets.core.images import ImageRef
from vev_assets.core.requests import Request
from vev_assets.models.checkpoint import file_patterns
from vev_assets.models.device import choose_device, choose_dtype
from vev_assets.models.protocol import ModelSpec
from vev_assets.prompts.questions import build_request, yes_no_prompt
from vev_assets.sources.hub import download

RANDOM = "qwen3_5_full_size"
MAX_SIDE = 448
_THINGS = (
    *("person", "dog", "car", "dining table", "chair", "bottle", "cup", "bench", "traffic light"),
    *("bus", "horse", "handbag", "cell phone", "clock", "book", "sink", "tennis racket", "kite"),
)


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "--model",
        default="HuggingFaceTB/SmolVLM-256M-Instruct",
        help=f"a hub id, a folder, or {RANDOM} for random weights of Qwen3.5-0.8B's size, built offline",
    )
    arguments.add_argument("--images", type=Path, help="a folder of JPEG photos; by default, drawn noise")
    arguments.add_argument("--device", default="auto")
    arguments.add_argument("--dtype", help="by default, what vev chooses for the device")
    return arguments


def model_spec(options: argparse.Namespace, scratch: Path) -> ModelSpec:
    from vev_assets_tests.support import random_models

    if Path(options.model).is_dir():
        folder = Path(options.model)
    elif "/" in options.model:
        files = file_patterns(trust_remote_code=False, allow_pickle=False)
        folder = download(options.model, "model", None, files, skip=["*/*"])
    else:
        folder = random_models.save(scratch / "model", options.model)
    device = choose_device(options.device)
    return ModelSpec(folder, device, options.dtype or choose_dtype(device))


def images(source: Path | None, count: int, scratch: Path) -> list[ImageRef]:
    """All different: once the folder's photos run out, they come again with a few rows cut off."""
    photos = sorted(source.glob("*.jpg")) if source else []
    if source and not photos:
        raise SystemExit(f"{source} holds no .jpg file. Give another --images.")
    paths = photos[:count]
    for index in range(len(paths), count):
        if photos:
            image = Image.open(photos[index % len(photos)]).convert("RGB")
            image = image.crop((0, index // len(photos), *image.size))
        else:
            image = Image.frombytes("RGB", (80, 60), random.Random(index).randbytes(80 * 60 * 3)).resize((640, 480))
        paths.append(scratch / f"{index}.jpg")
        image.save(paths[-1])
    return [ImageRef(digest_bytes(path.read_bytes()), path) for path in paths]


def questions(pictures: Sequence[ImageRef], each: int) -> list[Request]:
    """Short yes/no questions, in the manner of POPE."""
    return [
        build_request(yes_no_prompt(f"Is there a {thing} in the image?"), [image], ("Yes", "No"), max_side=MAX_SIDE)
        for start, image in enumerate(pictures)
        for thing in (_THINGS[(start + index) % len(_THINGS)] for index in range(each))
    ]


def machine(spec: ModelSpec) -> str:
    import torch
    import transformers

    on_cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    device = torch.cuda.get_device_name(spec.device) if spec.device.startswith("cuda") else on_cpu
    return f"{device}, {spec.dtype}, torch {torch.__version__}, transformers {transformers.__version__}"
