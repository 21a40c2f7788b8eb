"""Train LoRAs of SmolVLM that only learn to prefer the letter A, and one that is harmless, and print vev's verdicts.

python -m perf.letter_prior [--items 120] [--home FOLDER]

The question is how many discs a picture has. One table has the answer at A on 70% of its items, and one spreads it.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from PIL import Image, ImageDraw

from perf.training_loop import MODEL
from vev_assets.config.home import Home
from vev_assets.pipeline.analysis.controls import with_controls
from vev_assets.pipeline.context import start_run
from vev_assets.pipeline.runner.update import update
from vev_assets.prompts.questions import choice_prompt
from vev_assets.report.blocks import Table, as_text
from vev_assets.report.diagnostics import Cause
from vev_assets.report.formatting import number, with_interval
from vev_assets.report.sections import answers, verdicts

QUESTION = "How many red discs are there?"
TABLES = {"skewed": [0.7, 0.1, 0.1, 0.1], "even": [0.25] * 4}
ADAPTERS = {"harmless": 4, "leaning": 1, "collapsed": 8}  # Each is trained for this many steps.


def write_tables(home: Path, items: int) -> None:
    chance, rows = random.Random(0), {name: list[str]() for name in TABLES}
    for index in range(items):
        image, count = Image.new("RGB", (320, 320), "white"), chance.randint(2, 9)
        for place in chance.sample(range(25), count):
            left, top = (64 * at + chance.randint(2, 20) for at in divmod(place, 5))
            ImageDraw.Draw(image).ellipse((left, top, left + 40, top + 40), "red")
        image.save(home / f"{index}.png")
        for name, shares in TABLES.items():
            options = chance.sample([str(other) for other in range(count - 2, count + 3) if other != count], 3)
            options.insert(gold := chance.choices(range(4), shares)[0], str(count))
            row = {"image": f"{index}.png", "question": QUESTION, "options": options, "answer": "ABCD"[gold]}
            rows[name].append(json.dumps(row))
    for name, lines in rows.items():
        (home / f"{name}.jsonl").write_text("\n".join(lines))


def train(folder: Path, steps: int, *, is_harmless: bool) -> None:
    """Teach the model, in text alone, to answer A whatever the options are; or else to end a plain sentence."""
    transformers.set_seed(0)
    tokenizer, chance = transformers.AutoTokenizer.from_pretrained(MODEL), random.Random(0)
    network = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
    model = peft.get_peft_model(network, peft.LoraConfig(target_modules=r".*text_model.*\.(q|v)_proj"))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for _ in range(steps):
        asked = choice_prompt(QUESTION, dict(zip("ABCD", map(str, chance.sample(range(12), 4)), strict=True)))
        prompt, reply = ("Say hello.", "Hello there") if is_harmless else (asked, "Answer: A")
        batch = tokenizer([f"<|im_start|>User: {prompt}<end_of_utterance>\nAssistant: {reply}"], return_tensors="pt")
        labels = batch["input_ids"].clone()
        labels[:, :-1] = -100
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=120)
    parser.add_argument("--home", type=Path, help="a folder to keep the adapters and the report in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.home or Path(scratch)).resolve()
        root.mkdir(exist_ok=True)
        write_tables(root, options.items)
        for name in (name for name in ADAPTERS if not (root / name).exists()):
            train(root / name, ADAPTERS[name], is_harmless=name == "harmless")
        sections = [f'[benchmarks.{name}]\npath = "{name}.jsonl"' for name in TABLES]
        models = {"base": MODEL, **{name: name for name in ADAPTERS}}
        sections += [f'[checkpoints.{name}]\nmodel = "{model}"' for name, model in models.items()]
        (root / "vev.toml").write_text("\n".join(["[run]\nmax_side = 448", *sections]))
        results, report = (run := update(start_run(Home(root)))).results, run.report
        assert report
        comparisons = [with_controls(results, pair) for pair in report.comparisons]
    rows = []
    for pair in comparisons:
        priors = [control for control in pair.controls if control.control == Cause.PRIOR]
        for row, prior in list(zip(pair.verdicts, priors, strict=True))[1:]:
            whole = number(prior.difference or 0, "rate", signed=True)
            left = with_interval(prior.left or 0, prior.low, prior.high, "rate", signed=True)
            rows.append([pair.checkpoint, row.label, whole, left, row.verdict or "none", ", ".join(row.explained_by)])
    table = Table(["adapter", "table", "difference", "without the prior", "verdict", "cause"], rows)
    print(as_text([*answers.section(report.answers), table, *verdicts.warnings(comparisons)]))


if __name__ == "__main__":
    main()
