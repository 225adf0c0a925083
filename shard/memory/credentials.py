"""No credential leaves the message that it came in: not to a fact, a profile, a prompt or a model.

A credential is known by its own form or by the label before it, never by looking random, so ids and
hashes survive. Every pattern is linear, and runs only once a cheap test says that it might match.
"""

import re
import string

MARKER = "[redacted]"

_DIGITS = string.digits.encode()
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_-.").encode()
_AS_RUNS = bytes.maketrans(_TOKEN_CHARACTERS, b"x" * len(_TOKEN_CHARACTERS))
_SHORTEST_TOKEN = b"x" * 20
_SHORTEST_CARD = 13

# A key that was cut off before its last line is still a key.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z0-9 ]{1,50}-----"
    r"|(?:(?:\s|\\n)*+(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z-]{1,20}: \S++))*+)"
)
# The password may itself hold "@" or "/", but "host:8080/@name" holds none.
_URL_PASSWORD = re.compile(r"(://[^\s:/]{0,256}+:)(?!\d{1,5}[/?#])(?:(?!://)\S){1,512}(?=@[\w\[])")
_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9_-])(?:
        sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{17,} | [sr]k_(?:live|test)_\w{12,} | whsec_\w{16,}
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{16,}
      | xox[a-z]-[\w-]{15,} | xapp-[\w-]{15,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | (?:hf|npm|gsk|shpat|dop_v1)_[A-Za-z0-9]{28,} | (?:xai|pplx)-[A-Za-z0-9]{32,}
      | pypi-AgE[\w-]{20,} | hvs\.[\w-]{20,} | SG\.[\w-]{16,}+\.[\w-]{16,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
      | (?<=hooks\.slack\.com/services/)[\w/]{20,}
    )""",
    re.VERBOSE | re.ASCII,
)

_PASSWORD_ABROAD = (
    "contraseña", "senha", "wachtwoord", "kennwort", "lösenord", "hasło", "пароль",
    "密码", "密碼", "パスワード", "비밀번호",
)  # fmt: skip
_ASCII_ABROAD = tuple(filter(str.isascii, _PASSWORD_ABROAD))
# Every other label holds one of these. Each opens with a rare letter, which `re` skips ahead to.
_HINT = re.compile(
    r"""p(?:ass[wce]|ass(?<=_pass)|hrase|wd|in[ :='"])|k(?:ey|en(?<=token))"""
    r"|c(?:v|ret(?<=secret))|b(?:earer|asic(?<=: basic))"
)
_LABELLED = re.compile(
    rf"""(?=[abcehklmpstwп密パ비])(?:
        (?P<phrase>pass[ ]?phrase)
      | (?P<password>pass(?:word|wort|wd|code)|(?<![a-z])pwd|(?<=_)pass|mot[ ]de[ ]passe
          |{"|".join(_PASSWORD_ABROAD)})
      | (?P<code>(?<![a-z])(?:pin(?:[ ](?:code|number))?|cv[vc]2?))
      | (?:api|access|secret|private|account|auth|master|licen[cs]e|encryption|signing)[ _-]?key
      | token | secret | bearer | authorization:[ ]basic
    )(?![a-z])["'`*]{{0,2}}
    (?P<link>
        (?:[ ](?:for|on|of|at|to[ ](?:the|my|our))(?:[ ][\w.@'’-]{{1,40}}+){{1,4}}?)?
        (?:[ \t]{{0,8}}(?:=>|:=|[:=：]|[是为為は는은])\*{{0,2}}
          |(?:[ ](?:is|was|to|es|est|ist|é|è|lautet|är|-|—)|['’]s)
            (?:[ ](?:now|still|just))?:?(?=\s))
        \s{{0,8}}
      | [ ]
    )
    (?=(?P<value>"[^"\n]{{1,256}}"|'[^'\n]{{1,256}}'|`[^`\n]{{1,256}}`|“[^”\n]{{1,256}}”
      |[^\s，。]{{1,64}}))""",
    re.VERBOSE | re.IGNORECASE,
)
_CHANGED = re.compile(r"\b(?:change|set|reset|update)d? (?:\w+ ){1,3}$", re.IGNORECASE)
_REST_OF_VALUE = re.compile(r"[^\s，。]*")
_REST_OF_CLAUSE = re.compile(r"[^\n.,;!?]*")
_QUOTES = "\"'`“"
_CLOSERS = ".,;:?)}\"'"
# What follows "the password is" when the sentence is about the password and does not give it.
_REMARKS = frozenset(
    """a about also always an at bad being both broken by case changed compromised correct different
    easy empty encrypted expired expiring for from getting good hard hashed her his in incorrect
    invalid it kept leaked long longer lost missing my never no none not null of on only optional
    our pretty quite really rejected required reset right safe saved secure sent set short so
    something stolen stored strong supposed that the their this too under unknown used very way
    weak what working written wrong your""".split()  # noqa: SIM905
)

_CARD = re.compile(
    r"(?<![0-9A-Za-z_./#-])(?:[3-6]\d|2[2-7])\d\d"
    r"(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?![0-9A-Za-z_]|-\w)",
    re.ASCII,
)
# One number in ten passes the card checksum, so a label that says otherwise is believed.
_OTHER_NUMBER = re.compile(
    r"\b(?:order|invoice|tracking|ticket|reference|ref|serial|imei|parcel|claim|booking|id)"
    r"(?:[ _](?:number|no|id|code|is|was))*\W{0,4}$",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """The text with each credential replaced by `MARKER`."""
    raw = text.encode(errors="replace")
    if "-----BEGIN" in text:
        text = _PRIVATE_KEY.sub(MARKER, text)
    if "@" in text:
        text = _URL_PASSWORD.sub(rf"\1{MARKER}", text)
    if _SHORTEST_TOKEN in raw.translate(_AS_RUNS) or "hooks.slack" in text:
        text = _TOKEN.sub(MARKER, text)
    if len(raw) - len(raw.translate(None, _DIGITS)) >= _SHORTEST_CARD:
        text = _CARD.sub(_without_card, text)
    lowered = text.lower()
    for word in _ASCII_ABROAD if lowered.isascii() else _PASSWORD_ABROAD:
        if word in lowered:
            return _without_labelled(text)
    return _without_labelled(text) if _HINT.search(lowered) else text


def _without_labelled(text: str) -> str:
    kept, position, searched = [], 0, 0
    while label := _LABELLED.search(text, searched):
        searched = label.end()
        if _gives_credential(label):
            kept += [text[position : label.end()], MARKER]
            searched = position = _end_of_value(label)
    return "".join([*kept, text[position:]])


def _gives_credential(label: re.Match[str]) -> bool:
    quoted = label["value"][0] in _QUOTES
    value = label["value"].strip(_QUOTES + _CLOSERS + "!”")
    if not value or value.startswith(MARKER):
        return False
    has_digit = any(map(str.isdigit, value))
    if label["code"]:
        return value.isdigit() and 3 <= len(value) <= 8
    stated = label["link"] != " "
    if label["password"] or label["phrase"]:
        before = label.string[max(0, label.start() - 40) : label.start()]
        if stated and (not label["link"].endswith(" to ") or _CHANGED.search(before)):
            return quoted or bool(label["phrase"]) or value.lower() not in _REMARKS
        # "password manager" and "a password to share" give nothing away.
        return quoted or (has_digit and len(value) >= 4)
    if "=" in label["link"]:
        return len(value) >= 8
    # "The secret is patience."
    unlike_a_word = has_digit or value[1:] != value[1:].lower()
    return unlike_a_word and value.isascii() and len(value) >= (8 if stated else 12)


def _end_of_value(label: re.Match[str]) -> int:
    value = label["value"]
    if value[0] in _QUOTES and len(value) > 2 and value[-1] in _QUOTES + "”":
        return label.end("value")
    rest = (_REST_OF_CLAUSE if label["phrase"] else _REST_OF_VALUE).match(
        label.string, label.end() + len(value.rstrip(_CLOSERS))
    )
    assert rest
    return label.end() + len(label.string[label.end() : rest.end()].rstrip(_CLOSERS))


def _without_card(number: re.Match[str]) -> str:
    digits = [int(digit) for digit in reversed(number[0]) if digit.isdigit()]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    before = number.string[max(0, number.start() - 40) : number.start()]
    return number[0] if luhn % 10 or _OTHER_NUMBER.search(before) else MARKER
