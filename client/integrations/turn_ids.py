"""Ids for the turns of a chat log that have none. They depend on nothing but the file's content,
so a copy of the file, or the same file once it has grown, gives the same ids.

Words and time identify a turn. Without a time, "yes" in one chat must not pass for "yes" in
another, so the id also depends on how its chat opens.
"""

import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from memshard.client.integrations.times import instant
from memshard.protos.errors import InvalidArgumentError

# Many chats open with the same greeting, so an opening runs on to this much of the user's text.
_OPENING_CHARACTERS = 16


@dataclass(slots=True)
class Opening:
    digest: str = ""
    characters: int = 0
    lacks: str = ""
    """The place of an unreadable line that may belong to it."""


class TurnIds:
    def __init__(self) -> None:
        self._openings: dict[str, Opening] = defaultdict(Opening)
        self._repeats: Counter[str] = Counter()
        self._unreadable = ""

    def skip(self, place: str) -> None:
        self._unreadable = place

    def follow(self, chat: Any, content: Any, *, by_user: bool, is_listed: bool) -> Opening:
        """Take in every turn, also a bad one: mending its role or time must change no other id."""
        opening = self._openings[digest(chat)]
        if opening.characters < _OPENING_CHARACTERS:
            if self._unreadable and not is_listed:
                opening.lacks = self._unreadable
            opening.digest = digest([opening.digest, content])
            opening.characters += len(str(content or "")) if by_user else 0
        self._unreadable = ""
        return opening

    def next_id(self, said: list[Any], opening: Opening | None) -> str:
        if opening and opening.lacks:
            raise InvalidArgumentError(
                f"it has no id or time, so it is known by how its chat opens: mend {opening.lacks}"
            )
        name = digest([*said, opening.digest] if opening else said)
        self._repeats[name] += 1
        return f"{name}-{self._repeats[name]}"


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=instant)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
