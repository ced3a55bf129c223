"""The order of worded answers, where the words themselves give it."""

import re
from collections.abc import Collection

from cordstream.profiles.words import fold

# Each ladder runs from lowest to highest; `|` parts the steps and `,` the spellings of one step.
_LADDERS = {
    "yes or no": "no,n,false,f|maybe|yes,y,true,t",
    "amount": "no,none,not at all,nothing,zero|very low,vlow,very little|little,low,a little,"
    "slight,slightly,weak,mild|some,somewhat|medium,med,mid,middle,moderate,moderately,average,"
    "normal|quite,quite a bit|high,much,a lot,lots,very,strong,severe|very high,vhigh,very much,"
    "very strong,a great deal|absolute,extreme,extremely,completely",
    "frequency": "never|almost never,very rarely|rarely,seldom|occasionally,once in a while"
    "|sometimes|about half the time|often,frequently|very often,usually,most of the time"
    "|almost always|always",
    "period": "never|yearly,once a year,once a year or less|a few times a year"
    "|less than once a month|monthly,once a month,once a month or less"
    "|a few times a month,a few times per month|weekly,once a week"
    "|a few times a week,a few times per week|daily,every day,once a day|several times a day",
    "quality": "terrible,awful|very poor,very bad|poor,bad,unacceptable,unacc|below average"
    "|fair,ok,okay,average,neutral,acceptable,acc|above average|good|very good,vgood,great"
    "|excellent|outstanding",
    "size": "tiny,xs|small,s|medium,med,m|large,big,l|very large,huge,xl",
    "education": "less than high school,less than high school degree|high school,high school degree"
    "|some college,some college or associate degree|associate degree"
    "|bachelor,bachelor degree,bachelor's degree|master,master's degree,graduate degree"
    "|doctorate,phd",
}
_STEPS = {
    name: {word: step for step, words in enumerate(text.split("|")) for word in words.split(",")}
    for name, text in _LADDERS.items()
}
KNOWN_STEPS = {word for steps in _STEPS.values() for word in steps if len(word) > 2}
_DEGREES = {
    "not at all": 0.1,
    "not": 0.2,
    "not very": 0.3,
    "not so": 0.3,
    "slightly": 1,
    "a little": 1,
    "somewhat": 2,
    "moderately": 3,
    "fairly": 3,
    "": 4,
    "quite": 4,
    "mostly": 4,
    "very": 5,
    "strongly": 5,
    "highly": 5,
    "extremely": 6,
    "completely": 7,
}
_DEGREE = re.compile(f"(?:({'|'.join(sorted(filter(None, _DEGREES), key=len)[::-1])}) )?(\\w+)")
_RANGE = re.compile(
    r"(?P<below>(?:<=?|under|(?:less|fewer|younger) than|below|up to) ?)?"
    r"(?P<above>(?:>=?|over|(?:more|older) than|above|at least) ?)?"
    r"[$€£]?(?P<start>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:\.[0-9]+)?)(?P<thousands>k)?"
    r"(?P<rest>(?: ?(?:-|to|\u2014) ?[$€£]?[0-9][0-9,.]*k?)?)"
    r"(?: ?[$€£%]| (?!or |and )[a-z]+){0,3}?"  # a unit, such as `years old`
    r"(?:(?P<more> ?(?:\+|plus|(?:or |and |& )?(?:more|over|up|above|older|higher|greater)))"
    r"|(?P<less> (?:or|and|&) (?:less|fewer|under|below|younger)))?(?: [a-z]+){0,3}?"
)
_TIME_UNITS = "second|min|hour|day|week|month|year|thousand|million|billion"
_LABELLED = re.compile(r"([0-9]{1,2}) ?[-=:.)] ?[^\W\d].*")


def ladder(answers: Collection[str]) -> tuple[str, dict[str, float]] | None:
    """The kind of scale that holds all the answers, and each one's height on it.

    Two answers may share a height, and then the words give no order between them.

    >>> ladder(["Agree", "Strongly disagree", "Neutral"])
    ('degrees of agree', {'Agree': 4, 'Strongly disagree': -5, 'Neutral': 0})
    """
    words = {answer: fold(answer).replace("_", " ").rstrip(".") for answer in answers}
    for name, steps in _STEPS.items():
        if all(word in steps for word in words.values()):
            return name, {answer: steps[word] for answer, word in words.items()}
    return _degrees(words) or _ranges(words)


def _degrees(words: dict[str, str]) -> tuple[str, dict[str, float]] | None:
    """One quality and its opposite, graded by adverbs."""
    heights: dict[str, float] = {}
    graded = {}
    for answer, text in words.items():
        text = re.sub(r"^(yes|no), ", "", text)
        text = re.sub(r"^not (\w+) at all$", r"not at all \1", text)
        if re.fullmatch(r"neutral|undecided|neither .* nor .*", text):
            heights[answer] = 0
        elif match := _DEGREE.fullmatch(text):
            graded[answer] = (match[2], _DEGREES[match[1] or ""])
        else:
            return None
    stem = min((quality for quality, _ in graded.values()), key=len, default="")
    opposites = [prefix + stem for prefix in ("dis", "un", "in", "im", "ir")]
    neutral = bool(heights)
    for answer, (quality, degree) in graded.items():
        if quality != stem and quality not in opposites:
            return None
        if degree < 1 and (neutral or quality != stem):  # "not happy" may lie on either side
            return None
        heights[answer] = degree if quality == stem else -degree
    return f"degrees of {stem}", {answer: heights[answer] for answer in words}


def _ranges(words: dict[str, str]) -> tuple[str, dict[str, float]] | None:
    """Bands such as `18-29` and `> 60`, and numbered answers such as `1 - poor`."""
    heights: dict[str, float] = {}
    units: set[frozenset[str]] = set()
    for answer, text in words.items():
        if text in ("none", "more"):
            heights[answer] = float("inf" if text == "more" else "-inf")
        elif match := _LABELLED.fullmatch(text):
            heights[answer] = int(match[1])
        elif match := _RANGE.fullmatch(text):
            units.add(frozenset(re.findall(_TIME_UNITS, text)))
            in_thousands = match["thousands"] or match["rest"].endswith("k")
            start = float(match["start"].replace(",", "")) * (1000 if in_thousands else 1)
            nudge = bool(match["above"] or match["more"]) - bool(match["below"] or match["less"])
            heights[answer] = start + 1e-3 * nudge
        else:
            return None
    comparable = len(units - {frozenset()}) <= 1  # unlike `6 months` and `2 years`
    return ("numbers in words", heights) if comparable else None
