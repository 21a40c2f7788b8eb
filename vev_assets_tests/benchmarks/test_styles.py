"""How an answer is written changes no benchmark's headline. Every registered benchmark is tried, with no list."""

import json
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from vev_assets.benchmarks import built_in
from vev_assets.config.settings import ModelSettings, Settings
from vev_assets.core.errors import VevError
from vev_assets.core.items import Item, Kind, Reply, label_options
from vev_assets.pipeline.plan import make_task
from vev_assets.pipeline.predictions.table import Provenance
from vev_assets.pipeline.scores.text import parse_options, score_text
from vev_assets.suites import Member
from vev_assets_tests.support.corpora import loose
from vev_assets_tests.support.ltdr import HUB_FILES, domain_folders
from vev_assets_tests.support.reading import read
from vev_assets_tests.support.refcoco import refcoco_copy
from vev_assets_tests.support.styles import STYLES
from vev_assets_tests.support.v_triune import MAKERS

READ = [name for name, one in built_in().items() if one.grades_answers or (one.scorer and one.scorer.restate)]
USUAL = STYLES[:11]  # as most models write
OF_A_CHOICE = [
    "{0}. {text}",
    "({0})",
    "The answer is ({0}).",
    "**{0}. {text}**",
    "The correct answer is:\n\n{0}. {text}",
]
PLAIN_ITEMS = [
    Item("1", Kind.CHOICE, "Which is it?", "", "C", label_options(["cat", "bird", "fish", "dog"])),
    Item("2", Kind.NOUL, "Is it a cat?", "", "Yes"),
    Item("3", Kind.NOUL, "Is it a dog?", "", "No"),
    Item("4", Kind.OPEN, "What is it?", "", "cat"),
    Item("5", Kind.OPEN, "How many are there?", "", "12"),
]


def made_up_items(name, folder):
    """Of a made-up copy. A benchmark that has none is tried on an item of each kind."""
    if name in MAKERS:
        MAKERS[name](folder)
    elif name in HUB_FILES:
        loose(folder, HUB_FILES[name]())
    elif name == "refcoco":
        loose(folder, refcoco_copy())
    elif built_in()[name].classes:
        domain_folders(folder, name, each=1)
    else:
        return [item for item in PLAIN_ITEMS if item.candidates or _takes(name, item)]
    return read(name, folder)[:6]


def _takes(name, item):
    return built_in()[name].score_reply(item, item.answer).value == 1


def right_and_wrong(item):
    if choices := item.target.get("choices"):
        options = label_options(choices)
        item = replace(
            item, options=options, answer=next(key for key in options if options[key].strip() == item.answer)
        )
    if item.candidates:
        texts = {label: item.options.get(label, label) for label in (*item.candidates, item.answer)}
        wrong = next((label for label in item.candidates if texts[label] != texts[item.answer]), "Z")
        return (item.answer, texts[item.answer]), (wrong, texts.get(wrong, ""))
    if box := item.target.get("box"):
        return (str([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]), None), ("[-5, -5]", None)
    if boxes := item.target.get("boxes"):
        right = [{"bbox_2d": list(box[:4]), "label": box[4]} for box in boxes]
        return (json.dumps(right), None), (json.dumps([{**right[0], "bbox_2d": [-9, -9, -5, -5]}]), None)
    # A rule may look for the gold anywhere in a reply.
    others = ("98761", "30303", "2222") if item.answer[-1:].isdigit() else ("zeppelin", "Oxford")
    golds = [gold.strip().lower() for gold in item.answers]
    wrong = next((other for other in others if not any(gold in other.lower() for gold in golds)), others[0])
    return (item.answer, None), (wrong, None)


def values(context, name, items, style, *, right):
    replies = []
    for item in items:
        (answer, text), (other, _) = right_and_wrong(item)[:: 1 if right else -1]
        replies.append(Reply(answer if text is None and "{text}" in style else style.format(answer, other, text=text)))
    task = make_task(Settings(), built_in()[name], None, Member(name))
    reading = parse_options(task, ModelSettings(), Provenance("", "recorded", ""))
    scores = score_text(context, task, zip(items, replies, strict=True), reading, None).scores
    return {
        item.id: (round(score.value, 6), reply.text) for item, score, reply in zip(items, scores, replies, strict=True)
    }


def misses(lab, name, items, styles):
    """The replies of a model that is always right that score under the ceiling, and a wrong one's that score."""
    context = lab.context()
    bare = values(context, name, items, "{0}", right=True)
    ceiling = {item.id: bare[item.id][0] if len(item.answers) == 10 or item.faulty_key else 1 for item in items}
    for style in styles:
        yield from (
            reply
            for id_, (value, reply) in values(context, name, items, style, right=True).items()
            if value != ceiling[id_]
        )
        yield from (reply for value, reply in values(context, name, items, style, right=False).values() if value)


@pytest.mark.slow
@pytest.mark.parametrize("name", READ)
def test_right_scores_the_ceiling_and_wrong_scores_nothing_in_every_style(lab, tmp_path, name):
    items = made_up_items(name, tmp_path / "copy")
    styles = USUAL if items[0].target.get("boxes") else STYLES
    assert list(misses(lab, name, items, styles + OF_A_CHOICE * (not built_in()[name].classes))) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in READ if not built_in()[name].classes])
def test_likewise_on_the_real_gold(lab, reference, tmp_path, name):
    folder, items = reference / name, []
    for copy in (
        folder,
        *folder.glob("coco"),
        *folder.glob("testmini*"),
        *sorted(folder.glob("predictions/*.xlsx"))[:1],
    ):
        with suppress(VevError, OSError):
            items = max(items, read(name, copy), key=len)
    items = items or made_up_items(name, tmp_path / "copy")
    items = [item for item in items if item.faulty_key] + random.Random(0).sample(items, min(len(items), 50))
    assert list(misses(lab, name, list({item.id: item for item in items}.values()), USUAL + OF_A_CHOICE)) == []
