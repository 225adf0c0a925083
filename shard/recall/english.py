"""The English word lists that ranking uses. Text in other languages simply matches none of them."""

# Bits of `Word.cues`.
FIRST_PERSON = 1
SECOND_PERSON = 2
TIME = 4
NUMBER = 8
CALENDAR = 16
WHEN = 32
WHICH = 64
FRAMING = 128
# Only of a query: "how many", "how long".
AMOUNT = 256


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = _words("""
    a about above after again against all also am an and any anything are aren't as at be because
    been before being below between both but by can can't cannot could couldn't did didn't do does
    doesn't doing don't done down during each either else ever few for from further had hadn't has
    hasn't have haven't having he he'd he'll her here hers herself him himself his how i i'd i'll
    i'm i've if in into is isn't it it'll its itself just let many may me might more most much must
    my myself no nor not of off on once only onto or other our ours ourselves out over own please
    really same shall she she'd she'll should shouldn't so some something such than that that'll
    the their theirs them themselves then there these they they'd they'll they're they've this
    those through to too under until up upon us very was wasn't we we'd we'll we're we've were
    weren't what when where whether which while who whom whose why will with won't would wouldn't
    you you'd you'll you're you've your yours yourself yourselves
""")

_MONTH_NAMES = """
    january february march april may june july august september october november december
"""
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
} | {"sept": 9}
WEEKDAYS = {name: number for number, name in enumerate(_WEEKDAY_NAMES.split())}
COUNTS = {
    "a": 1, "an": 1, "one": 1, "two": 2, "couple": 2, "three": 3, "few": 3, "four": 4, "five": 5,
    "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10, "eleven": 11, "twelve": 12,
}  # fmt: skip

_CUE_WORDS = {
    FIRST_PERSON: _words("i i'd i'm i've me mine my myself our ours we we're we've"),
    SECOND_PERSON: _words("you you'd you'll you're you've your yours"),
    TIME: _words(f"""
        ago yesterday today tonight tomorrow last next recently since week weeks weekend month
        months year years {_WEEKDAY_NAMES} {_MONTH_NAMES.replace(" may ", " ")}
    """),
    NUMBER: frozenset(COUNTS) - {"a", "an", "one"},
    CALENDAR: frozenset(MONTHS) | _words("ago yesterday today last past"),
    WHEN: _words("when"),
    WHICH: _words("where which who name"),
    # These say how a question is put, not what it is about.
    FRAMING: _words("""
        according currently describe kind kinds likely mention mentioned recently remember remind
        said say sort tell told type types
    """),
}
CUES = {
    word: sum(cue for cue, words in _CUE_WORDS.items() if word in words)
    for word in frozenset().union(*_CUE_WORDS.values())
}
AMOUNT_WORDS = _words("far long many much often old")

# A question says "did she buy" where its answer says "bought", and no stemmer joins those.
# Forms that are as often another word ("left", "saw", "rose") are kept only where the verb leads.
_IRREGULAR = """
    become became, begin began begun, bite bitten, blow blew blown, break broke broken,
    bring brought, build built, burn burnt, buy bought, catch caught, child children,
    choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, dream dreamt,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
    fight fought, find found, fly flew flown, foot feet, forget forgot forgotten,
    forgive forgave forgiven, freeze froze frozen, get got gotten, give gave given,
    go went gone goes, grow grew grown, hang hung, hear heard, hide hid hidden, hold held,
    keep kept, knife knives, know knew known, lead led, learn learnt, leave left, lend lent,
    lose lost, make made, man men, mean meant, meet met, mouse mice, overcome overcame, pay paid,
    ride rode ridden, run ran, say said, see saw seen, seek sought, sell sold, send sent,
    shake shook shaken, shelf shelves, shoot shot, show shown, sing sang sung, sit sat,
    sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, stick stuck,
    swim swam swum, take took taken, teach taught, tear tore torn, tell told, think thought,
    throw threw thrown, tooth teeth, understand understood, wake woke woken, wear wore worn,
    wife wives, win won, woman women, write wrote written
"""
BASE_FORMS = {form: row.split()[0] for row in _IRREGULAR.split(",") for form in row.split()[1:]}

# Where a question about someone's life and its answer tend to use different words, and static
# vectors do not bridge them: "where does she live?", "I moved to Porto".
_ANSWER_WORDS = """
    live reside city town: move based relocate live,
    job profession occupation career employer: work job hire promote,
    eat food diet meal dinner: allergic vegetarian vegan eat,
    health illness sick medical: doctor diagnose allergic pain,
    medication medicine: pill prescribe dose,
    pet: dog cat puppy kitten,
    child kid: son daughter kid child,
    sibling: sister brother,
    parent: mother father mom dad,
    spouse partner marry: wife husband wedding,
    age old: born birthday,
    travel vacation holiday: trip visit fly,
    education degree: study graduate university college,
    language: speak fluent,
    car vehicle: drive car,
    hobby pastime: enjoy hobby,
    favorite favourite: favorite favourite love,
    buy purchase: buy purchase order
"""
ANSWER_WORDS = {
    asked: row.partition(":")[2].split()
    for row in _ANSWER_WORDS.split(",")
    for asked in row.partition(":")[0].split()
}
