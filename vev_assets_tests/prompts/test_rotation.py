from dataclasses import replace

import pytest

from vev_assets.core.items import Item, Kind, label_options
from vev_assets.core.requests import Request
from vev_assets.prompts import rotation
from vev_assets.prompts.prompting import Prompting, Question
from vev_assets.prompts.questions import choice_prompt
from vev_assets.prompts.rotation import rotate, why_left_alone


def asked(*texts, question="What is it?", columns=(), **changes):
    options = label_options(texts)
    item = Item("1", Kind.CHOICE, question, choice_prompt(question, options), "A", options)
    return Question(replace(item, **changes), [], dict(columns))


def test_options_that_refer_to_others_stay():
    referring = (
        "Both A and B|both a and b|A & B|A, B|(a) or (b)|Either A or B|Neither A nor B|B only|Only B|AB|A+B|Both"
        "|Neither|All of the above|None of the above.|all the above|All above|All of them|none of the options"
        "|All of these options are correct.|None of the other answers|No correct answer|Both are correct|All three"
        "|Not listed above|The first two|Options 1 and 2|Same as option B|The former|None of these"
        "|以上都对|A和B|Ninguna de las anteriores|A-B|\uff21、\uff22|Wszystkie powyższe|Semua benar|جميع ما سبق"
    )
    reasons = {text: why_left_alone(asked("cat", "dog", text), []) for text in referring.split("|")}
    assert reasons == dict.fromkeys(reasons, rotation.REFERS_TO_OTHERS)


def test_options_that_only_seem_to_refer_to_others_move():
    plain = (
        "A dog|A red ball|Above|below the table|The cat is above the box|One|Three|Vitamin C|25°C|5 A|C-shaped|-5|a.*b"
        "|All of the cats are black|Both men wear hats|I and II|facing each other|a cat and a dog|$1\\frac{1}{2}$"
    )
    assert [text for text in plain.split("|") if why_left_alone(asked("cat", "dog", text), [])] == []


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        (asked("B", "c", "(E)"), rotation.IN_THE_IMAGE),
        (asked("Point A", "Point B"), rotation.IN_THE_IMAGE),
        (asked("<image 1>", "<image 2>"), rotation.IN_THE_IMAGE),
        (asked("", ""), rotation.IN_THE_IMAGE),
        (asked("cat", "dog", question="Which is it, if B is wrong?"), rotation.NAMES_LETTERS),
        (asked("cat", "dog", question="If unsure, pick the last option."), rotation.NAMES_LETTERS),
        (asked("cat", "dog", question="Is it (A) a cat or (B) a dog?"), rotation.NAMES_LETTERS),
        (asked("cat", "dog", prompt="Read the question in the image."), rotation.NOT_REBUILT),
        (asked("cat", "dog", parts=("What is it?\nA. c", 0, "at\nB. dog")), rotation.NOT_REBUILT),
        (asked("cat", "dog", kind=Kind.OPEN), rotation.OWN_SCORER),
        (asked("cat", "dog", question="If unsure, pick the last one."), rotation.NAMES_LETTERS),
        (asked("cat", "dog", question="Which? a) cat b) dog"), rotation.NOT_REBUILT),
        (asked("a) cat", "b) dog"), rotation.IN_THE_IMAGE),
        (asked("cat", "cat", "dog"), rotation.TWIN),
        (asked("cat", "dog", question="What is it? Give your final answer."), None),
        (asked("cat", "dog", question="A cat or a dog? Answer A or B."), None),
        (asked("30", "60", question="What is angle A, if points B and C meet?"), None),
    ],
)
def test_other_reasons_to_leave_an_item_alone(question, reason):
    question = replace(question, images=["picture"])
    assert why_left_alone(question, []) == reason


@pytest.mark.parametrize(
    "wording",
    ["Q\n\n(A) {}\n(B) {}\n(C) {}\n\n\nAnswer.", "Q\nA {}\nB:{}\nC. {}", "Q\nOptions: A: {}, B: {}, C: {}"],
)
def test_the_options_move_under_a_benchmarks_own_wording(wording):
    question = asked("1", "10", "1.5", prompt=wording.format("1", "10", "1.5"))
    moved = rotate(question, 1).item
    assert why_left_alone(question, []) is None
    assert (moved.prompt, moved.answer, moved.options["B"]) == (wording.format("1.5", "1", "10"), "B", "1")


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("{question}\n{options}", "A. dog\nB. cat"),
        ("Look! {prompt}", "A. dog\nB. cat"),
        ("{question}\n(A) {option_a}\n(B) {option_b}", "(A) dog\n(B) cat"),
        ("{question} {choices}", None),
        ("{prompt}\nIn order: {choices}", None),
        ("{question}\nA. cat\nB. dog", None),
        ("{prompt}\nA) cat, B) dog", None),
    ],
)
def test_a_template_shows_the_moved_options_or_the_item_stays(template, shown):
    question = asked("cat", "dog", columns={"option_a": "cat", "option_b": "dog", "choices": "['cat', 'dog']"})
    prompting = Prompting((template,))
    assert why_left_alone(question, [prompting]) == (None if shown else rotation.NOT_REBUILT)
    assert not shown or shown in Request((prompting.user_turn(rotate(question, 1)),)).text


@pytest.mark.parametrize(
    ("wording", "reason"),
    [
        ("If you cannot tell, answer B.", rotation.NAMES_LETTERS),
        ("When you are done, give your final answer as one letter, such as", None),
        ("Reply with one letter, such as B.", None),
    ],
)
def test_a_prompt_that_falls_back_on_a_letter_keeps_the_options_in_place(wording, reason):
    for prompting in (Prompting((f"{{prompt}}\n{wording}",)), Prompting(system=wording)):
        assert why_left_alone(asked("cat", "dog"), [prompting]) == reason
