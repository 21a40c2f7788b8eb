"""Move an item's options to other letters, where that is certain to leave the question what it was."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vev_assets.core.items import Item, Kind
from vev_assets.core.requests import Request
from vev_assets.prompts.prompting import Prompting, Question
from vev_assets.prompts.templates import HINT, placeholders

# These are the reasons for leaving an item alone.
OWN_SCORER = "graded by a scorer that may know the options' order"
FAULTY_KEY = "the answer is not among the options"
TWIN = "the right option is there twice"
TOO_MANY = "more than 26 options"
IN_THE_IMAGE = "the options are images, or labels of things in the image"
REFERS_TO_OTHERS = "an option refers to others"
NAMES_LETTERS = "the question names an option's letter or place"
NOT_REBUILT = "the prompt cannot be rebuilt with the options moved"

MOST_OPTIONS = 26
_OPTION = r"(?:options?|choices?|answers?|alternatives?|responses?)"
_ORDINAL = r"(?:first|second|third|fourth|fifth|last|final|top|previous|preceding|next|[1-9](?:st|nd|rd|th))"
_PLACE = (
    rf"\b(?!final answer){_ORDINAL}(?: \w+)? {_OPTION}\b|\b(?:pick|choose|select) the {_ORDINAL} one\b"
    r"|\b(?:option|choice|alternative)s?\b *[(#]?(?:\d|[a-z]\b(?! [a-z]{3}))|选项 ?\w"
)
_QUANTIFIER = r"(?:all|none|both|neither|either|any|each|some|nothing|everything)"
_SO_MANY = rf"(?:{_QUANTIFIER}|one|two|three)"
_REFERENCE = re.compile(
    rf"{_PLACE}|\b{_SO_MANY}\b.*\b{_OPTION}\b|\b(?:no|other) (?:\w+ )?{_OPTION}\b"
    r"|\bthe (?:above|below|foregoing|former|latter)\b|\b(?:aforementioned|above-?mentioned)\b"
    rf"|\b(?:{_QUANTIFIER}(?: of)?|listed|mentioned|given|stated|as) (?:above|below)\b(?! (?:the|an?|\d))"
    rf"|\babove (?:all|are|is|{_OPTION}|statements?)\b"
    rf"|\b{_SO_MANY} (?:\w+ )?of (?:this$|these|those|them|the (?:others?|rest|following|previous|preceding|listed"
    r"|two|three|four)\b(?! \w))"
    rf"|^\W*(?:{_QUANTIFIER}|others?|not listed|all (?:these|three|four))(?: (?:is|are)(?: \w+){{1,2}})?\W*$"
    rf"|^\W*(?:both |only |the )+(?:{_ORDINAL} (?:two|three)|\(?\d\)? (?:and|&) \(?\d\)?)\W*$"
    r"|以上|上述|都不|都是|都对|都正确|均不|全部|上記|いずれ|すべて|위의|모두|вышеперечисл|перечисленн"
    r"|\b(?:anteriores|acima|ci-dessus|précédentes|precedenti|genannten|obigen|bovenstaande|hepsi|hiçbiri)\b"
    r"|powyższ|yukar\u0131daki|उपरोक्त|उपर्युक्त|ما سبق|(?:đáp|phương) án trên|\bsemua (?:benar|salah|jawaban)"
    r"|^\W*(?:ambos|ambas|ningun[oa]|tod[oa]s|beide|keine[rs]?|alle|aucune?|les deux)\b",
    re.IGNORECASE,
)
_CONDITIONAL = re.compile(r"[^.\n]*\b(?:if|otherwise|unless|when)\b[^.\n]*", re.IGNORECASE)
_IMAGE = re.compile(r"<(?:image|img)[ _]?\d*>|!\[.*\]\(|\.(?:png|jpe?g|webp)$", re.IGNORECASE)
_LONE_LETTER = re.compile(r"\W*[A-Za-z]\W*")
_NOT_A_LABEL = re.compile(
    r"(?i:vitamin|hepatitis|type|grade|class) [A-Z]\b|[\d°] ?[A-Z]\b|\b[A-Z][-'\u2019](?![A-Z]\b)\w"
)
_ARTICLE = re.compile(r"(?:^|(?<=[.?!:\n\"“]))\s*(?:A|I) (?!(?:and|or|nor|is|are|was|only|to|but|plus)\b)(?=[\w\"'$])")
# In a question, letters after such a word are the names of things, as in "the points A, B and C".
_NAMED_THINGS = re.compile(
    r"(?:\b(?i:point|angle|vertex|vertice|circle|center|centre|line|side|node|stage|step|label|part|sample|figure"
    r"|panel|region|area|position|object|solution|country|countrie|group|plan|model|image|arrow|column|row)s? |[∠⊙△] ?)"
    r"[A-Z]\b(?:(?:,? (?:and|or|to) |, ?)[A-Z]\b)*|\b[A-Z] ?="
)


def lists_options(prompt: str) -> bool:
    """Tell whether a prompt has options in its text, as an open question of MathVista may."""
    return bool(re.search(r"(?m)^\(?A[.:)] .*\n\(?B[.:)] ", prompt))


def why_left_alone(question: Question, promptings: Sequence[Prompting]) -> str | None:
    """Return why the options of an item must stay where they are, under any of these promptings."""
    item = question.item
    labels, texts = list(item.options), list(item.options.values())
    if not labels:
        return NOT_REBUILT
    if item.kind is not Kind.CHOICE or item.target:
        return OWN_SCORER
    if item.faulty_key or item.answer not in labels:
        return FAULTY_KEY
    if len(labels) > MOST_OPTIONS:
        return TOO_MANY
    if not all(texts) or any(map(_IMAGE.search, texts)) or all(map(_LONE_LETTER.fullmatch, texts)):
        return IN_THE_IMAGE
    if all(_has_label(text, [label]) or text.startswith(f"{label.lower()}) ") for label, text in item.options.items()):
        return IN_THE_IMAGE
    if texts.count(item.options[item.answer]) > 1:
        return TWIN
    if any(_REFERENCE.search(text) or _has_label(text, labels) for text in texts):
        return REFERS_TO_OTHERS
    if len(labels) < 2 or len(_listing(item.options).findall(item.prompt)) != 1:
        return NOT_REBUILT
    if _names_a_label(_listing(item.options).sub("\n", item.prompt), labels):
        return NAMES_LETTERS
    for prompting in promptings:  # "If you cannot tell, answer D" counts, but not an example of the reply's format.
        wording = "\n".join([prompting.system or "", *prompting.templates])
        if any(_names_a_label(sentence, labels) for sentence in _CONDITIONAL.findall(wording)):
            return NAMES_LETTERS
    moved = [rotate(question, shift) for shift in range(1, len(labels))]
    is_shown = all(_shows(prompting, each, item) for prompting in (Prompting(), *promptings) for each in moved)
    return None if is_shown else NOT_REBUILT


def rotate(question: Question, shift: int) -> Question:
    """Move each option `shift` letters on. So does a template's column that holds it, such as `a` or `option_a`."""
    item, labels, texts = question.item, list(question.item.options), list(question.item.options.values())
    options = {label: texts[index - shift] for index, label in enumerate(labels)}

    def relisted(match: re.Match[str]) -> str:
        return "".join(lead + text for lead, text in zip(match.groups(), options.values(), strict=True))

    listing = _listing(item.options)
    moved = replace(
        item,
        options=options,
        answer=labels[(labels.index(item.answer) + shift) % len(labels)],
        answers=(),
        prompt=listing.sub(relisted, item.prompt),
        parts=tuple(listing.sub(relisted, part) if isinstance(part, str) else part for part in item.parts),
    )
    columns = {
        name: options[label]
        for name, cell in question.columns.items()
        if item.options.get(label := name.rpartition("_")[2].upper()) == cell.strip()
    }
    return Question(moved, question.images, {**question.columns, **columns})


def _labelled(label: str) -> str:
    return rf"(?<!\w){re.escape(label)}[.:)\]\uff1a、]{{0,2}}[ \t]*"


def _listing(options: Mapping[str, str]) -> re.Pattern[str]:
    """Return the pattern of the options in order, each after its label. A group holds what comes before each text."""
    gaps = ["", *[r"[\s,;.]*[-*]? ?[(\[]?"] * len(options)]
    lines = (f"({gap}{_labelled(label)}){re.escape(text)}" for gap, (label, text) in zip(gaps, options.items()))  # noqa: B905
    return re.compile("".join(lines) + r"(?=[ \t.]*(?:\r?\n|\Z)|\.? +(?:Answer|Please)\b)")


def _has_label(text: str, labels: Sequence[str]) -> bool:
    """Tell whether an option has one of these labels in it, as "Both A and B", "(a) or (c)" and "Point A" do."""
    label, text = f"(?:{'|'.join(map(re.escape, labels))})", unicodedata.normalize("NFKC", text)
    joined = rf"(?i:\({label}\)|\b{label}\)? ?(?:[,&+/]|and|n?or) ?\(?{label}\b(?! (?!are|is)[a-z]{{2}})|only {label}$)"
    plain = _ARTICLE.sub(" ", _NOT_A_LABEL.sub(" ", text))
    return bool(re.search(rf"(?a:\b{label}\b)|^{label}{{2,}}$|{joined}", plain))


def _names_a_label(text: str, labels: Sequence[str]) -> bool:
    """Tell whether a question singles out an option. To list all the letters, as instructions do, is not to."""
    every = r"[\s,/'\"()]*(?:(?:or|and) [('\"]?)?".join(map(re.escape, labels))
    text = re.sub(rf"\(?\b(?:{every}|{labels[0]}(?:-| to ){labels[-1]})\b\)?", " ", text)
    label = f"(?:{'|'.join(map(re.escape, labels))})"
    plain = _ARTICLE.sub(" ", _NAMED_THINGS.sub(" ", _NOT_A_LABEL.sub(" ", text)))
    return bool(re.search(_PLACE, text, re.IGNORECASE) or re.search(rf"(?a:\b{label}\b)", plain))


def _shows(prompting: Prompting, moved: Question, original: Item) -> bool:
    """Tell whether the model reads the moved options, and nothing that still has them in their old order."""
    turn = Request((prompting.user_turn(moved),)).text
    rest, count = _listing(moved.item.options).subn("\n", f"{prompting.system or ''}\n{turn}")
    stale = (rf"(?<!\w)(?i:{label})[.:)\]]+ ?{re.escape(text)}(?!\w)" for label, text in original.options.items())
    named = {name for template in prompting.templates for name in placeholders(template)} - {HINT}
    cells = [cell for name, cell in moved.columns.items() if name in named]
    has_own_list = any(all(text in cell for text in original.options.values()) for cell in cells)
    return bool(count) and not has_own_list and not any(re.search(pair, rest) for pair in stale)
