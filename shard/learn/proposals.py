"""What an extractor is given and what it returns. It only proposes: the memory rules decide."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    role: str
    speaker: str
    """The subject that "I" stands for in this turn."""
    text: str
    """Without credentials and without any pasted context block."""
    at: datetime
    """In the offset that the message was written in."""


@dataclass(frozen=True, slots=True)
class Triple:
    subject: str
    predicate: str
    object: str


@dataclass(frozen=True, slots=True)
class Batch:
    turns: Sequence[Turn]
    earlier: Sequence[Turn] = ()
    """The turns just before, to resolve "it" and "she". Nothing is learned from them."""
    known: Sequence[Triple] = ()
    """A bounded choice of current facts, the most relevant first."""
    decisions: Sequence[tuple[Triple, bool]] = ()
    """This scope's latest review decisions; True is approved."""


@dataclass(frozen=True, slots=True)
class ProposedFact:
    subject: str
    predicate: str
    object: str
    confidence: float
    message_id: str
    quote: str
    topic: str = ""
    valid_from: datetime | None = None
    """None: from the message's own time."""
    past: bool = False
    """It held once and holds no more."""
    properties: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Retraction:
    """Ends the subject's current facts with this predicate and object. It never deletes one."""

    subject: str
    predicate: str
    object: str
    """Empty: whatever value the predicate has."""
    confidence: float
    message_id: str
    quote: str


@dataclass(frozen=True, slots=True)
class ProposedEpisode:
    summary: str
    kind: str
    """One of "event", "situation" and "pattern"."""
    themes: tuple[str, ...]
    confidence: float
    message_id: str
    quote: str
    grave: bool = False
    resolved: bool = False
    """The turn says that a situation is over."""
    at: datetime | None = None


@dataclass(slots=True)
class Extraction:
    facts: list[ProposedFact] = field(default_factory=list)
    retractions: list[Retraction] = field(default_factory=list)
    episodes: list[ProposedEpisode] = field(default_factory=list)
    rejected: int = 0
    """Proposals dropped as malformed or unsupported by their quote."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class ExtractionError(Exception):
    """The batch was not read. The message holds no user text."""

    def __init__(self, message: str, *, retryable: bool, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after_s = retry_after_s
        self.prompt_tokens = self.completion_tokens = 0


class Extractor(Protocol):
    async def extract(self, batch: Batch) -> Extraction: ...
