"""Who said each message, when, and next to which others. Links close over a removed message.

Only an exchange between speakers makes context: one speaker's run of notes may be about anything.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from memshard.shard.recall import traits
from memshard.shard.recall.lexicon import Lexicon

# Rows of `Dialogue.table`, which has a column for each message. The first ones hold positions.
ASKED = 0  # as HEARD, if it asks something
SELF = 1
EARLIER = 2  # the speaker's own message before HEARD
REPLY = 3  # the message after, if by someone else
HEARD = 4  # the message before, if by someone else
CONTEXT_LINKS = 5
PREVIOUS = 5
NEXT = 6
CONVERSATION = 7
SPEAKER = 8
TRAITS = 9
DAY = 10
_ROWS = 11

# As an index this is the last column, which is always padding and so matches nothing.
NONE = -1
_NEVER = -(2**31)
_BLANK = np.array([NONE] * CONVERSATION + [0, 0, 0, _NEVER], np.intp)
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
        "table",
    )

    def __init__(self, lexicon: Lexicon, packed: PackedDialogue, capacity: int) -> None:
        self.table: NDArray[np.intp] = np.frombuffer(packed.table, "<i4").reshape(_ROWS, -1)
        self.reserve(capacity)
        self.latest = packed.latest  # each conversation's last live position
        self.named: dict[str, list[int]] = {}  # first word of a name, to its speakers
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

    @property
    def speaker_count(self) -> int:
        return len(self._speakers)

    def reserve(self, capacity: int) -> None:
        table = _BLANK[:, None].repeat(capacity, axis=1)
        table[:, : self.table.shape[1]] = self.table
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
        self._count_spoken(voice, 1)
        self.table[CONVERSATION:, position] = thread, voice, bits, day
        self.table[SELF, position] = position
        self._join(self.latest[thread], position)
        self.latest[thread] = position

    def remove(self, position: int) -> None:
        previous, following, thread, voice = self.table[PREVIOUS:TRAITS, position].tolist()
        self._count_spoken(voice, -1)
        self.table[:, position] = _BLANK
        self._join(previous, following)
        if following == NONE:
            self.latest[thread] = previous
        else:
            self._join(following, self.table.item(NEXT, following))

    def links_among(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The context links of `rows`, as indices into `rows`. Links to others become NONE."""
        renumbered = np.full(self.table.shape[1], NONE, np.int32)
        renumbered[rows] = np.arange(len(rows))
        return renumbered.take(self.table[:CONTEXT_LINKS].take(rows, axis=1)).astype(np.intp)

    def pack(self, items: int) -> PackedDialogue:
        """Names that only removed messages used are left out."""
        return PackedDialogue(
            self.table[:, :items].astype("<i4").tobytes(),
            {name: n for name, n in self._conversations.items() if self.latest[n] != NONE},
            self.latest,
            [
                (*speaker, messages) if messages else ("", "", 0)
                for speaker, messages in zip(self._speakers, self._spoken, strict=True)
            ],
        )

    def _join(self, first: int, second: int) -> None:
        """Make `second` follow `first`. Either may be NONE."""
        table = self.table
        read = table.item
        voice = read(SPEAKER, second)
        is_exchange = first != NONE != second and read(SPEAKER, first) != voice
        before = read(PREVIOUS, first)
        bits = read(TRAITS, first)
        if first != NONE:
            table[NEXT, first] = second
            table[REPLY, first] = second if is_exchange else NONE
            opens = is_exchange and before == NONE
            table[TRAITS, first] = bits & ~traits.OPENS | traits.OPENS * opens
        if second != NONE:
            earlier = before if is_exchange else NONE
            table[PREVIOUS, second] = first
            table[HEARD, second] = first if is_exchange else NONE
            table[ASKED, second] = first if is_exchange and bits & traits.ASKS else NONE
            table[EARLIER, second] = earlier if read(SPEAKER, earlier) == voice else NONE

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
        if was_silent:
            self.named.setdefault(key, []).append(voice)
        else:
            self.named[key].remove(voice)
            if not self.named[key]:
                del self.named[key]
