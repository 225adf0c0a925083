"""One recall over a scope and the groups and orgs in `also`, side by side, within one budget."""

import asyncio
import dataclasses
import time
from dataclasses import dataclass

from memshard.protos import limits
from memshard.protos.errors import InvalidArgumentError
from memshard.protos.memory_pb2 import RecallRequest, RecallResponse
from memshard.router.caller import Caller, parse

_SHARED_PERCENT = 40
# A text that takes this much of its share was probably cut short.
_FULL = 0.7
# Less spare budget than this part of the whole is not worth a second recall.
_WORTH_ASKING_AGAIN = 0.1


@dataclass(slots=True, eq=False)
class _Part:
    name: str
    key: bytes
    share: int
    reply: RecallResponse | None = None

    @property
    def tokens(self) -> int:
        return self.reply.tokens if self.reply else 0

    @property
    def wants_more(self) -> bool:
        reply = self.reply
        has_items = bool(reply and (reply.messages or reply.facts or reply.episodes))
        return has_items and not 0 < self.tokens < self.share * _FULL

    async def ask(self, caller: Caller, request: RecallRequest) -> None:
        request.max_tokens = self.share
        self.reply = RecallResponse.FromString(await caller.ask("Recall", self.key, request))


async def recall(caller: Caller, key: bytes, body: bytes, patience_s: float) -> bytes:
    request = parse(RecallRequest, body)
    limits.check_count("the number of scopes in also", len(request.also), limits.SHARED_SCOPES)
    if any(scope.kind == "user" for scope in request.also):
        raise InvalidArgumentError("also takes groups and orgs, not users")
    budget = request.max_tokens if request.HasField("max_tokens") else limits.DEFAULT_TEXT_TOKENS
    # Each line break between two texts takes a token.
    budget = max(budget - len(request.also), 0)
    each = budget * _SHARED_PERCENT // 100 // len(request.also)
    shared = [_Part(f"{s.kind}:{s.id}", caller.key_of(s), each) for s in request.also]
    for part in shared:
        caller.grant.check(part.key)
    own = _Part("", key, budget - each * len(shared))
    request.ClearField("also")

    hurried = caller if request.strict else _within(caller, patience_s)
    calls = own.ask(caller, request), *(part.ask(hurried, request) for part in shared)
    for place, error in enumerate(await asyncio.gather(*calls, return_exceptions=True)):
        if error and (place == 0 or request.strict or isinstance(error, InvalidArgumentError)):
            raise error
    await _pass_on_spare_tokens(_within(caller, patience_s), request, [own, *shared], budget)
    assert own.reply is not None
    return _merge(own.reply, shared, strict=request.strict)


def _within(caller: Caller, patience_s: float) -> Caller:
    """Leaves time to answer without what is late."""
    now = time.monotonic()
    return dataclasses.replace(
        caller, deadline=now + min(patience_s, (caller.deadline - now) * 0.8)
    )


async def _pass_on_spare_tokens(
    caller: Caller, request: RecallRequest, parts: list[_Part], budget: int
) -> None:
    wanting = [part for part in parts if part.wants_more]
    spare = budget - sum(part.share if part in wanting else part.tokens for part in parts)
    if wanting and spare > budget * _WORTH_ASKING_AGAIN:
        for part in wanting:
            part.share += spare // len(wanting)
        # A part that fails now keeps its first reply, which fits too.
        await asyncio.gather(*(p.ask(caller, request) for p in wanting), return_exceptions=True)


def _merge(merged: RecallResponse, shared: list[_Part], *, strict: bool) -> bytes:
    room = limits.REPLY_BYTES - merged.ByteSize()
    texts = {merged.text: merged.tokens}
    for part in shared:
        reply = part.reply or RecallResponse()
        # Its text is in the answer twice.
        size = reply.ByteSize() + len(reply.text.encode())
        if size > room and strict:
            raise InvalidArgumentError("the reply is too large: lower limit, or add fewer scopes")
        if size > room or part.reply is None or reply.degraded:
            merged.degraded.append(part.name)
        if size > room:
            reply, size = RecallResponse(), 0
        merged.shared.append(reply)
        texts[reply.text] = reply.tokens
        room -= size
    texts.pop("", None)
    merged.text = "\n".join(texts)
    merged.tokens = sum(texts.values()) + max(len(texts) - 1, 0)
    return merged.SerializeToString()
