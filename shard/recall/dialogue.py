"""Who said each message, when, and next to which others. Links close over a removed message.

Only an exchange between speakers makes context: one speaker's run of notes may be about anything.
"""

import msgspec
import numpy as np

from memshard.shard.recall import traits
from memshard.shard.recall.compiled import IntRows, Longs, compiled, inner
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.vectors import grown

# Columns of `Dialogue.table`, which has a row for each message. The first six hold positions.
HEARD = 0  # the message before, if by someone else
ASKED = 1  # as HEARD, if it asks something
EARLIER = 2  # the speaker's own message before HEARD
REPLY = 3  # the message after, if by someone else
PREVIOUS, NEXT, CONVERSATION, SPEAKER, TRAITS, DAY = range(4, 10)

# As an index this is the last row, which is always padding and so matches nothing.
NONE = -1
_NEVER = -(2**31)
_BLANK = np.array([[NONE] * CONVERSATION + [0, 0, 0, _NEVER]], np.int32)
_ENTRY_BYTES = 150


class PackedDialogue(msgspec.Struct, array_like=True):
    table: bytes = b""
    conversations: dict[str, int] = {}
    latest: list[int] = []
    speakers: list[tuple[str, str, int]] = []  # role, name, live messages


class Dialogue:
    __slots__ = (
        "_conversations",
        "_lexicon",
        "_speaker_numbers",
        "_speakers",
        "_spoken",
        "_text_bytes",
        "latest",
        "named",
        "names",
        "table",
    )

    def __init__(self, lexicon: Lexicon, packed: PackedDialogue, capacity: int) -> None:
        self.table: IntRows = np.frombuffer(packed.table, "<i4").reshape(-1, _BLANK.size)
        self.reserve(capacity)
        self.latest = packed.latest  # each conversation's last live position
        self.named: dict[str, int] = {}  # first word of a name, to how many speakers have it
        self.names: Longs = np.zeros(len(packed.speakers), np.int64)  # by speaker: its hash, or 0
        self._lexicon = lexicon
        self._conversations = packed.conversations
        self._speakers = [(role, name) for role, name, _ in packed.speakers]
        self._speaker_numbers = {speaker: number for number, speaker in enumerate(self._speakers)}
        self._spoken = [0] * len(self._speakers)
        self._text_bytes = sum(map(len, self._conversations))
        for number, (_, _, messages) in enumerate(packed.speakers):
            if messages:
                self._count_spoken(number, messages)

    @property
    def nbytes(self) -> int:
        entries = len(self.latest) + 3 * len(self._speakers)
        return self.table.nbytes + _ENTRY_BYTES * entries + self._text_bytes

    def reserve(self, capacity: int) -> None:
        table = _BLANK.repeat(capacity, axis=0)
        table[: len(self.table)] = self.table
        self.table = table

    def add(
        self, position: int, speaker: tuple[str, str], conversation: str, bits: int, day: int
    ) -> None:
        thread = self._conversations.setdefault(conversation, len(self.latest))
        if thread == len(self.latest):
            self.latest.append(NONE)
            self._text_bytes += len(conversation)
        voice = self._speaker_numbers.setdefault(speaker, len(self._speakers))
        if voice == len(self._speakers):
            self._speakers.append(speaker)
            self._spoken.append(0)
            if voice == len(self.names):
                self.names = grown(self.names, 2 * voice + 2)
        self._count_spoken(voice, 1)
        previous, self.latest[thread] = self.latest[thread], position
        _append(self.table, previous, position, thread, voice, bits, day)

    def remove(self, position: int) -> None:
        previous, following, thread, voice = self.table[position, PREVIOUS:TRAITS].tolist()
        self._count_spoken(voice, -1)
        self.table[position] = _BLANK
        _join(self.table, previous, following)
        if following == NONE:
            self.latest[thread] = previous

    def pack(self, items: int) -> PackedDialogue:
        """Names that only removed messages used are left out."""
        return PackedDialogue(
            self.table[:items].tobytes(),
            {name: n for name, n in self._conversations.items() if self.latest[n] != NONE},
            self.latest,
            [
                (*speaker, messages) if messages else ("", "", 0)
                for speaker, messages in zip(self._speakers, self._spoken, strict=True)
            ],
        )

    def _count_spoken(self, voice: int, change: int) -> None:
        was_silent = not self._spoken[voice]
        self._spoken[voice] += change
        if not was_silent and self._spoken[voice]:
            return
        role, name = self._speakers[voice]
        # A tool's name is a topic, such as "weather", rather than a person.
        words = self._lexicon.analyse(name) if role in ("user", "assistant") else []
        # One letter or character is too little to tell that a query means this speaker.
        if not words or words[0].is_stop or len(key := words[0].text) < 2:
            return
        self.names[voice] = hash(key) if was_silent else 0
        self.named[key] = self.named.get(key, 0) + (1 if was_silent else -1)
        if not self.named[key]:
            del self.named[key]


@compiled
def _join(table: IntRows, first: int, second: int) -> None:
    """Make `second` follow `first`. Either may be NONE."""
    if first != NONE:
        table[first, NEXT] = second
    if second != NONE:
        table[second, PREVIOUS] = first
    _link_context(table, first)
    _link_context(table, second)
    _link_context(table, table[second, NEXT])


@compiled
def _append(
    table: IntRows, previous: int, position: int, thread: int, voice: int, bits: int, day: int
) -> None:
    row = table[position]
    row[CONVERSATION], row[SPEAKER], row[TRAITS], row[DAY] = thread, voice, bits, day
    _join(table, previous, position)


@inner
def _link_context(table: IntRows, position: int) -> None:
    if position == NONE:
        return
    row = table[position]
    row[HEARD] = row[PREVIOUS] if table[row[PREVIOUS], SPEAKER] != row[SPEAKER] else NONE
    row[ASKED] = row[HEARD] if table[row[HEARD], TRAITS] & traits.ASKS else NONE
    before = table[row[HEARD], PREVIOUS]
    row[EARLIER] = before if table[before, SPEAKER] == row[SPEAKER] else NONE
    row[REPLY] = row[NEXT] if table[row[NEXT], SPEAKER] != row[SPEAKER] else NONE
    opens = row[PREVIOUS] == NONE and row[REPLY] != NONE
    row[TRAITS] = row[TRAITS] & ~traits.OPENS | traits.OPENS * opens
