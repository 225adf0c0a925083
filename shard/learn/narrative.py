"""The profile's narrative: at most 100 words, naming every fact that it may reflect."""

import asyncio
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from memshard.protos import memory_pb2
from memshard.protos.errors import InvalidArgumentError
from memshard.shard.learn.model_endpoint import Endpoint, Usage
from memshard.shard.learn.narrative_details import ASPECTS, Detail, choose_details
from memshard.shard.learn.prompts import narrative_prompt
from memshard.shard.learn.proposals import ExtractionError
from memshard.shard.learn.settings import LearnSettings
from memshard.shard.memory.credentials import redact
from memshard.shard.memory.schema import Schema

MOST_WORDS = 100
_MOST_CHARACTERS = 1000
_WORDS_FOR_THE_MODEL = 300
_HOOK_TIMEOUT_S = 30


@dataclass(frozen=True, slots=True)
class Narrative:
    text: str
    fact_ids: tuple[str, ...] = ()
    """Every fact that the text may reflect."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Narrator:
    def __init__(self, settings: LearnSettings, schema: Schema, endpoint: Endpoint | None) -> None:
        self._schema = schema
        self._endpoint = endpoint if settings.profile_by_model else None
        self._prompt = narrative_prompt(settings.profile_prompt_file)
        self._hook = _load_hook(settings.profile_hook) if settings.profile_hook else None
        self.is_template = not (self._endpoint or self._hook)

    def by_template(
        self, profile: memory_pb2.Profile, facts: Sequence[memory_pb2.Fact]
    ) -> Narrative:
        details = choose_details(self._schema, profile, facts, {}, MOST_WORDS)
        return Narrative(_sentences(details), tuple(filter(None, (d.fact_id for d in details))))

    async def narrate(
        self, profile: memory_pb2.Profile, subject: str, facts: Sequence[memory_pb2.Fact]
    ) -> Narrative:
        enrichment = await _enrich(self._hook, profile, subject, facts) if self._hook else {}
        most_words = _WORDS_FOR_THE_MODEL if self._endpoint else MOST_WORDS
        details = choose_details(self._schema, profile, facts, enrichment, most_words)
        text = _sentences(details)
        usage = Usage()
        if text and self._endpoint:
            with usage.charged_on_failure():
                text = await self._by_model(self._endpoint, text, usage)
        # What a hook returns may rest on any fact that it saw.
        ids = [fact.id for fact in facts] if enrichment else [each.fact_id for each in details]
        return Narrative(text, tuple(filter(None, ids)), usage.prompt, usage.completion)

    async def _by_model(self, endpoint: Endpoint, notes: str, usage: Usage) -> str:
        reply = await endpoint.complete([self._prompt], {"notes": notes}, usage)
        text = _whole_sentences(redact(reply.text), reply.cut_off)
        if not text:
            raise ExtractionError("the model's narrative was empty", retryable=True)
        return text


def _sentences(details: Sequence[Detail]) -> str:
    """A name, then sentences without a subject, which need no guess at a pronoun."""
    values: dict[str, list[str]] = {}
    for detail in sorted(details, key=lambda detail: ASPECTS.index(detail.aspect)):
        values.setdefault(detail.lead, []).append(detail.value)
    name = "".join(values.pop("", ()))
    sentences = [f"{lead} {_listed(items)}" for lead, items in values.items()]
    if name and sentences and not next(iter(values)).endswith(":"):
        name = f"{name} {sentences.pop(0)}"
    capitalized = (sentence[0].upper() + sentence[1:] for sentence in sentences)
    return " ".join(f"{sentence}." for sentence in (name, *capitalized) if sentence)


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _whole_sentences(text: str, cut_off: bool) -> str:
    words = text.split()
    kept = " ".join(words[:MOST_WORDS])[:_MOST_CHARACTERS]
    if not cut_off and kept == " ".join(words):
        return kept
    sentences = re.match(r".*(?:[.!?](?= |$)|[。！？])", kept)
    return sentences[0] if sentences else kept and kept + "…"


def _load_hook(name: str) -> Callable[..., Any]:
    try:
        hook: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidArgumentError(f"--profile-hook {name}: {error}") from error
    if not callable(hook):
        raise InvalidArgumentError(f"--profile-hook {name} is not a function")
    return hook


async def _enrich(
    hook: Callable[..., Any],
    profile: memory_pb2.Profile,
    subject: str,
    facts: Sequence[memory_pb2.Fact],
) -> Mapping[str, Any]:
    # Copies, since the hook may change them or outlive this call in its thread.
    arguments = (
        subject,
        memory_pb2.Profile.FromString(profile.SerializeToString()),
        [memory_pb2.Fact.FromString(fact.SerializeToString()) for fact in facts],
    )
    try:
        async with asyncio.timeout(_HOOK_TIMEOUT_S):
            if inspect.iscoroutinefunction(hook):
                more = await hook(*arguments)
            else:
                more = await asyncio.to_thread(hook, *arguments)
        return msgspec.json.decode(msgspec.json.encode(more or {}), type=dict[str, Any])
    except Exception as error:
        message = f"the profile hook failed with {type(error).__name__}"
        raise ExtractionError(message, retryable=True) from None
