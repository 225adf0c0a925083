"""Who said each message, when, and next to which others. Links close over a removed message.

Only an exchange between speakers makes context: one speaker's run of notes may be about anything.
"""

import msgspec
import numpy as np

from memshard.shard.recall import traits
from memshard.shard.recall.compiled import IntRows, Longs, inner
from memshard.shard.recall.lexicon import Lexicon
from memshard.shard.recall.vectors import grown

# Columns of `Dialogue.table`, which has a row for each message. The first two hold positions.
PREVIOUS, NEXT, CONVERSATION, SPEAKER, TRAITS, DAY = range(6)

# As an index this is the last row, which is always padding and so matches nothing.
NONE = -1
_NEVER = -(2**31)
_BLANK = np.array([[NONE, NONE, 0, 0, 0, _NEVER]], np.int32)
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
        self.table[position] = previous, NONE, thread, voice, bits, day
        if previous != NONE:
            self.table[previous, NEXT] = position

    def remove(self, position: int) -> None:
        previous, following, thread, voice = self.table[position, :TRAITS].tolist()
        self._count_spoken(voice, -1)
        self.table[position] = _BLANK
        if previous != NONE:
            self.table[previous, NEXT] = following
        if following == NONE:
            self.latest[thread] = previous
        else:
            self.table[following, PREVIOUS] = previous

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


@inner
def around(table: IntRows, position: int) -> tuple[int, int, int, int, int]:
    """Positions or NONE: the message before, if by someone else; that one, if it asks something;
    the speaker's own message before that one; the message after, if by someone else. Then traits.
    """
    previous, following = table[position, PREVIOUS], table[position, NEXT]
    voice = table[position, SPEAKER]
    heard = previous if table[previous, SPEAKER] != voice else NONE
    asked = heard if table[heard, TRAITS] & traits.ASKS else NONE
    before = table[heard, PREVIOUS]
    earlier = before if table[before, SPEAKER] == voice else NONE
    reply = following if table[following, SPEAKER] != voice else NONE
    opens = previous == NONE and reply != NONE
    return heard, asked, earlier, reply, table[position, TRAITS] | traits.OPENS * opens
