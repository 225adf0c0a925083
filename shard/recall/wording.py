"""How each kind of item reads in a prompt. A line is made once and kept with its item."""

import json
from collections.abc import Iterator

from memshard.protos import memory_pb2 as pb
from memshard.shard.memory.credentials import redact
from memshard.shard.memory.episodes import EpisodeEntry
from memshard.shard.memory.facts import ACCEPTED, FactEntry
from memshard.shard.memory.jsontext import stored_object
from memshard.shard.memory.message_input import text_of
from memshard.shard.memory.scope import Scope, ShownProfile
from memshard.shard.recall import splice
from memshard.shard.recall.context import one_line, opening, without_context
from memshard.shard.recall.lexicon import Query
from memshard.shard.recall.lines import (
    CLOSING,
    EPISODES,
    FACTS,
    FRAME,
    MESSAGES,
    PROFILE,
    Line,
    Shown,
)
from memshard.shard.recall.passages import best_passage

_DATE = slice(10)
_SHOWN_MESSAGE_BYTES = 64
_MOST_SHOWN_BYTES = 64 * 1024 * 1024
_MOST_PREPARED_BYTES = 1024 * 1024
# Past this, a message is assumed to need a passage, and its tokens are not counted.
_LONG_MESSAGE_CHARACTERS = 6000
_PROPERTIES_CHARACTERS = 400
_MARK_CHARACTERS = 120
_ELLIPSES_TOKENS = 6


def show_message(scope: Scope, position: int) -> Shown:
    data = scope.messages.stored(position)
    return _show(scope, position, pb.Message.FromString(data), data)


def prepare_newest(scope: Scope, message: pb.Message, data: bytes) -> None:
    """Word a message as it is stored, when that costs a third of fetching it for a recall."""
    if len(data) < _LONG_MESSAGE_CHARACTERS and scope.shown_bytes < _MOST_PREPARED_BYTES:
        _show(scope, len(scope.messages.catalog.ids) - 1, message, data)


def _show(scope: Scope, position: int, message: pb.Message, data: bytes) -> Shown:
    lexicon = scope.language.lexicon
    speaker = message.name or message.author, message.role, message.at[_DATE]
    lead, lead_tokens = scope.leads.get(speaker) or _new_lead(scope, speaker)
    text = one_line(without_context(text_of(message)))
    is_long = len(text) >= _LONG_MESSAGE_CHARACTERS
    tokens = len(text.encode()) if is_long else lexicon.count_tokens(text)
    shown = Line(
        _quoted(lead, text),
        splice.scored("messages", data),
        MESSAGES,
        lead_tokens + tokens,
        round(scope.messages.catalog.times[position] * 1e6),
        position,
        len(lead),
        lead_tokens,
    ).pack()
    if scope.shown_bytes > _MOST_SHOWN_BYTES:
        scope.drop_shown()
    scope.keep_shown(position, shown)
    scope.shown_bytes += _SHOWN_MESSAGE_BYTES + len(shown)
    return shown


def _new_lead(scope: Scope, speaker: tuple[str, str, str]) -> tuple[bytes, int]:
    name, role, date = speaker
    name = one_line(name)[:80]
    lead = f"- {date} {name} ({role})" if name and role != "user" else f"- {date} {name or role}"
    scope.leads[speaker] = lead.encode(), scope.language.lexicon.count_tokens(lead) + 4
    return scope.leads[speaker]


def mark_outdated(
    scope: Scope, shown: Shown, message_id: str, citing: list[FactEntry], present_s: float
) -> Shown:
    """Name what the message stated that has since ended or been corrected. The rest may hold."""
    stale = []
    for entry in citing:
        if entry.end_s <= present_s and (entry.on_timeline or entry.state == pb.Fact.CORRECTED):
            fact = entry.read()
            successor = scope.facts.by_id.get(fact.superseded_by)
            if successor and successor.value == entry.value and successor.holds(present_s):
                continue
            if any(source.message_id == message_id for source in fact.sources):
                stale.append(_claim(scope, fact))
    if not stale:
        return shown
    mark = f" (outdated: {one_line('; '.join(stale))[:_MARK_CHARACTERS]})"
    (line,) = Line.unpack(shown)
    lead, extra = _lead(line) + mark.encode(), scope.language.lexicon.count_tokens(mark)
    return line._replace(
        text=_quoted(lead, _said(line)),
        tokens=line.tokens + extra,
        lead_bytes=len(lead),
        lead_tokens=line.lead_tokens + extra,
    ).pack()


def show_passage(scope: Scope, query: Query, line: Line, room: int) -> Line:
    lexicon, whole = scope.language.lexicon, _said(line)
    passage = best_passage(lexicon, whole, query, room - _ELLIPSES_TOKENS)
    before = "" if whole.startswith(passage) else "…"
    after = "" if whole.endswith(passage) else "…"
    text = f"{before}{passage}{after}"
    tokens = line.lead_tokens + lexicon.count_tokens(text)
    return line._replace(text=_quoted(_lead(line), text), tokens=tokens)


def show_fact(scope: Scope, entry: FactEntry) -> Shown:
    fact = entry.read()
    predicate = scope.language.schema.predicate(fact.predicate)
    own = entry.value[0] == scope.facts.owner_key
    subject = f"The {scope.kind}" if own else _without_id(scope, fact.subject)
    statement = f"{subject}{' ' if predicate.is_verb else ' – '}{_claim(scope, fact)}"
    notes = [fact.topic] if fact.topic and fact.topic != predicate.topic else []
    notes.append(f"{'on' if predicate.repeats else 'since'} {fact.valid_from[_DATE]}")
    if fact.valid_to and entry.state in ACCEPTED:
        notes.append(f"until {fact.valid_to[_DATE]}")
    properties = "; ".join(_pairs(fact.properties_json))
    if 0 < len(properties) <= _PROPERTIES_CHARACTERS:
        notes.append(properties)
    text = f"{statement} ({', '.join(notes)})"
    entry.shown = _line(scope, FACTS, text, splice.scored("facts", entry.data))
    return entry.shown


def show_episode(scope: Scope, entry: EpisodeEntry) -> Shown:
    episode = entry.read()
    if episode.resolved_at:
        when = f"{episode.at[_DATE]}, resolved {episode.resolved_at[_DATE]}"
    elif episode.kind == "event":
        when = episode.at[_DATE]
    else:
        when = f"ongoing since {episode.at[_DATE]}"
    text = f"{_without_id(scope, episode.summary)} ({when})"
    if any(source.quote == episode.summary for source in episode.sources):
        # In a prompt, a bare "I" would read as the model's own.
        text = f"The {scope.kind}: {text}"
    entry.shown = _line(scope, EPISODES, text, splice.scored("episodes", entry.data))
    return entry.shown


def show_profile(scope: Scope, present_s: float) -> ShownProfile:
    revisions = scope.profiles.revision, scope.facts.revision
    shown = scope.shown_profile
    if shown and shown.revisions == revisions and present_s < shown.good_until_s:
        return shown
    profile = scope.current_profile()
    told = profile.narrative.casefold()
    parts = [
        f"Name: {profile.name}" if profile.name.casefold() not in told else "",
        profile.narrative,
        profile.summary,
        f"Time zone: {profile.time_zone}" if profile.time_zone else "",
        *(f"Prefers {p}" for p in _pairs(profile.preferences_json) if p.casefold() not in told),
        # Onboarding answers age, so they show only through the narrative, where newer facts win.
        *(
            pair
            for pair in _pairs(profile.attributes_json)
            if pair.casefold() not in told and not pair.startswith("onboarding: {")
        ),
    ]
    scope.shown_profile = shown = ShownProfile(
        revisions,
        scope.narrative_holds_until() if profile.narrative else float("inf"),
        pb.RecallResponse(profile=profile).SerializeToString(),
        b"".join([_frame(scope), *(_line(scope, PROFILE, part) for part in parts if part)]),
    )
    return shown


def _claim(scope: Scope, fact: pb.Fact) -> str:
    predicate = scope.language.schema.predicate(fact.predicate)
    # Only beside its predicate does a word show itself to be a password.
    labelled = f"{predicate.phrase}: {fact.object}"
    if (safe := redact(labelled)) != labelled:
        return safe
    return f"{predicate.lead} {_without_id(scope, fact.object)}"


def _without_id(scope: Scope, text: str) -> str:
    """Extractors name people after the speaker ("u-4471's sister"), and an id tells no reader."""
    if text.startswith((f"{scope.id}'s ", f"{scope.id}: ")):
        return f"The {scope.kind}{text.removeprefix(scope.id)}"
    return text


def _pairs(json_text: str) -> Iterator[str]:
    for key, value in stored_object(json_text).items():
        plain = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield f"{key}: {plain}"


def _frame(scope: Scope) -> Shown:
    """How the block opens, with the tokens of both tags."""
    text = opening(scope.kind, scope.id)
    tokens = scope.language.lexicon.count_tokens(f"{text}\n{CLOSING}") + 2
    return Line(text.encode(), b"", FRAME, tokens).pack()


def _line(scope: Scope, section: int, text: str, wire: bytes = b"") -> Shown:
    text = f"- {one_line(text)}"
    return Line(text.encode(), wire, section, scope.language.lexicon.count_tokens(text) + 1).pack()


def _quoted(lead: bytes, said: str) -> bytes:
    return b'%b: "%b"' % (lead, said.encode())


def _lead(line: Line) -> bytes:
    return line.text[: line.lead_bytes]


def _said(line: Line) -> str:
    return line.text[line.lead_bytes :].decode().removeprefix(': "').removesuffix('"')
