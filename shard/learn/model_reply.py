"""A model's reply as proposals. Each must rest on words that a user really wrote in this batch."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from memshard.protos import limits
from memshard.shard.learn import dates
from memshard.shard.learn.model_endpoint import well_formed
from memshard.shard.learn.model_evidence import Evidence, Judge, find_quote
from memshard.shard.learn.prompts import Request
from memshard.shard.learn.proposals import (
    Batch,
    Extraction,
    ProposedEpisode,
    ProposedFact,
    Retraction,
    Triple,
)
from memshard.shard.memory.credentials import MARKER, redact
from memshard.shard.memory.schema import Schema, entity_key
from memshard.shard.memory.themes import Themes

DOUBTFUL = 0.5
"""The confidence of a proposal that the model gave none, or that its quote leaves in doubt."""

_MOST_PROPOSALS = 200
_MOST_FALSE_STARTS = 100
_ENGLISH = re.compile(r"\b(?:I(?:['’](?:m|ve))? [a-z]|[Tt]he [a-z]|My [a-z])")
_SELF = frozenset({"", "i", "me", "myself", "user", "speaker"})

# A character is at most four bytes.
_Text = Annotated[str, msgspec.Meta(max_length=limits.FACT_TEXT_BYTES // 4)]
_Name = Annotated[str, msgspec.Meta(max_length=64)]


class _Cited(msgspec.Struct, kw_only=True):
    turn: int = 0
    quote: str
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = DOUBTFUL


class _Fact(_Cited, kw_only=True):
    subject: _Text = ""
    predicate: _Name
    object: _Text
    topic: _Name = ""
    when: _Text = ""
    past: bool = False


class _Retraction(_Cited, kw_only=True):
    fact: str


class _Episode(_Cited, kw_only=True):
    summary: _Text
    kind: Literal["event", "situation", "pattern"] = "event"
    themes: list[str] = []
    grave: bool = False
    resolved: bool = False
    when: _Text = ""


_LISTS: dict[str, type[_Cited]] = {"facts": _Fact, "retractions": _Retraction, "episodes": _Episode}
C = TypeVar("C", bound=_Cited)
P = TypeVar("P")


def json_schema() -> dict[str, Any]:
    """The reply's shape. A strict schema has every field required, and no defaults or bounds."""

    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        fields = {"properties": properties, "required": list(properties)}
        return {"type": "object", **fields, "additionalProperties": False}

    def entries(kind: type[_Cited]) -> dict[str, Any]:
        fields = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
        plain = {
            name: {"type": "string"}
            | {k: field[k] for k in ("type", "items", "enum") if k in field}
            for name, field in fields.items()
        }
        return {"type": "array", "items": closed(plain)}

    return closed({name: entries(kind) for name, kind in _LISTS.items()})


def parse(text: str) -> dict[str, Any] | None:
    """The last JSON object of the right shape, whatever prose or fences stand around it."""
    if text.strip() == "{}":
        return {}
    answers = [found for found in _objects(text) if _LISTS.keys() & found.keys()]
    if not answers or not all(isinstance(answers[-1].get(name) or [], list) for name in _LISTS):
        return None
    return answers[-1]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, position, false_starts = json.JSONDecoder(strict=False), 0, 0
    while (start := text.find("{", position)) >= 0 and false_starts < _MOST_FALSE_STARTS:
        try:
            found, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            position, false_starts = start + 1, false_starts + 1
        else:
            yield found


class ReplyReader:
    """Reads the reply to one request."""

    def __init__(
        self, schema: Schema, themes: Themes, judge: Judge, batch: Batch, request: Request
    ) -> None:
        self._schema = schema
        self._themes = themes
        self._judge = judge
        self._batch = batch
        self._request = request
        self._rejected = 0

    def add_to(self, extraction: Extraction, answer: dict[str, Any]) -> None:
        extraction.facts += self._each(answer.get("facts"), _Fact, self._fact)
        extraction.retractions += self._each(answer.get("retractions"), _Retraction, self._ending)
        extraction.episodes += self._each(answer.get("episodes"), _Episode, self._episode)
        extraction.rejected += self._rejected

    def _each(
        self, entries: list[Any] | None, kind: type[C], read: Callable[[C, Evidence], P | None]
    ) -> list[P]:
        entries = entries or []
        proposals = []
        for entry in entries[:_MOST_PROPOSALS]:
            try:
                cited = msgspec.convert(_tidied(entry), kind, strict=False)
            except (msgspec.ValidationError, UnicodeEncodeError):
                continue
            evidence = find_quote(cited.quote, self._request.turns, cited.turn)
            if evidence and (proposal := read(cited, evidence)):
                proposals.append(proposal)
        self._rejected += len(entries) - len(proposals)
        return proposals

    def _fact(self, fact: _Fact, evidence: Evidence) -> ProposedFact | None:
        turn = evidence.turn
        is_self = entity_key(fact.subject) in (*_SELF, entity_key(turn.speaker))
        predicate = self._schema.canonical(fact.predicate)
        triple = Triple(turn.speaker if is_self else fact.subject, predicate, fact.object)
        if not predicate or not fact.object:
            return None
        if MARKER in redact(f"{fact.subject} {fact.topic} {predicate}: {fact.object}"):
            return None
        past = fact.past or self._judge.says_past(triple, evidence)
        # Calling a current fact past would end it, so that takes what a retraction takes.
        if past and self._is_known(triple) and not self._judge.ends(triple, evidence):
            return None
        trusted = self._judge.states(triple, evidence, self._batch, past=past)
        return ProposedFact(
            subject=triple.subject,
            predicate=predicate,
            object=fact.object,
            confidence=fact.confidence if trusted else min(fact.confidence, DOUBTFUL),
            message_id=turn.id,
            quote=evidence.quote,
            topic=fact.topic,
            valid_from=self._start(fact, evidence),
            past=past,
        )

    def _start(self, fact: _Fact, evidence: Evidence) -> datetime | None:
        # A birthday's date or a goal's deadline is not when the fact began to hold.
        if dates.resolve(fact.object, evidence.turn.at):
            return None
        start = _resolve(fact.when, evidence)
        may_lie_ahead = fact.when and self._schema.predicate(fact.predicate).topic != "goals"
        return start if start and (may_lie_ahead or start <= evidence.turn.at) else None

    def _is_known(self, fact: Triple) -> bool:
        return any(
            known.predicate == fact.predicate
            and entity_key(known.subject) == entity_key(fact.subject)
            and entity_key(known.object) == entity_key(fact.object)
            for known in self._batch.known
        )

    def _ending(self, retraction: _Retraction, evidence: Evidence) -> Retraction | None:
        fact = self._request.offered.get(retraction.fact)
        if fact is None or not self._judge.ends(fact, evidence):
            return None
        return Retraction(
            fact.subject,
            fact.predicate,
            fact.object,
            retraction.confidence,
            evidence.turn.id,
            evidence.quote,
        )

    def _episode(self, episode: _Episode, evidence: Evidence) -> ProposedEpisode | None:
        if not episode.summary:
            return None
        summary = redact(episode.summary)
        given = well_formed(", ".join(episode.themes[: limits.THEMES_PER_EPISODE]))
        themes = self._themes.of(f"{given}. {summary}")[: limits.THEMES_PER_EPISODE]
        trusted = self._judge.is_asserted(evidence)
        return ProposedEpisode(
            summary=summary,
            kind=episode.kind,
            themes=themes,
            confidence=episode.confidence if trusted else min(episode.confidence, DOUBTFUL),
            message_id=evidence.turn.id,
            quote=evidence.quote,
            grave=episode.grave,
            resolved=episode.resolved,
            at=_resolve(episode.when, evidence),
        )


def _tidied(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    # An age or a count comes as a number.
    if type(entry.get("object")) in (int, float):
        entry["object"] = str(entry["object"])
    return {
        well_formed(name): well_formed(value).strip() if isinstance(value, str) else value
        for name, value in entry.items()
        if value is not None
    }


def _resolve(when: str, evidence: Evidence) -> datetime | None:
    """The model only points at the words, or translates them. A year of its own is not believed."""
    turn = evidence.turn
    if not when or not all(year in turn.text for year in re.findall(r"\d{4}", when)):
        return dates.resolve(evidence.quote, turn.at)
    if when.lower() not in turn.text.lower():
        in_quote = dates.resolve(evidence.quote, turn.at)
        # English needs no translation, so there such words are the model's own.
        return in_quote if in_quote or _ENGLISH.search(turn.text) else dates.resolve(when, turn.at)
    # "2019" and "March" are dates only after a preposition.
    return dates.resolve(when, turn.at) or dates.resolve(f"in {when}", turn.at)
