"""Unicode normalisation in linear time.

The standard library sorts each run of combining marks by insertion, so a long run takes minutes.
"""

import re
import unicodedata
from typing import Literal

# No script stacks this many (UAX #15 allows 30). The two letters decompose into marks.
_RUN_OF_MARKS = re.compile(r"((?:[^\w\x00-\u02ff]|[\uff9e\uff9f]){32})")
_SHORT = 64


def normalize(form: Literal["NFC", "NFKD"], text: str) -> str:
    if len(text) <= _SHORT:
        return unicodedata.normalize(form, text)
    return "".join([unicodedata.normalize(form, part) for part in _RUN_OF_MARKS.split(text)])
