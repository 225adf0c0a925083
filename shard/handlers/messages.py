"""Remembering, reading and forgetting messages."""

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import AlreadyExistsError, InvalidArgumentError
from memshard.shard.handlers.paging import fill_page, in_time_order
from memshard.shard.handlers.policy import Policy
from memshard.shard.learn import cold_start
from memshard.shard.memory import forgetting
from memshard.shard.memory.jsontext import patched
from memshard.shard.memory.message_input import complete, says_the_same
from memshard.shard.memory.scope import Scope
from memshard.shard.recall.wording import prepare_newest
from memshard.shard.receipts import message_id


def remember(scope: Scope, request: pb.RememberRequest, policy: Policy) -> pb.RememberResponse:
    limits.check_count("the number of messages", len(request.messages), limits.MESSAGES_PER_CALL)
    if request.learn not in (request.BACKGROUND, request.WAIT, request.OFF):
        raise InvalidArgumentError("learn must be BACKGROUND, WAIT or OFF")
    now, ids, left_out = scope.stamp(), [], 0
    new: dict[str, pb.Message] = {}
    gone = scope.forgotten_among(it.id for it in request.messages) if request.skip_forgotten else ()
    for index, message in enumerate(request.messages):
        try:
            complete(message, now, scope.profiles.zone)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"message {index}: {error}") from None
        if not message.id:
            message.id = message_id(request.request_id, index)
        ids.append(message.id)
        if message.id in gone:
            left_out += 1
        elif is_new(scope, message, new.get(message.id)):
            new[message.id] = message
    reply = pb.RememberResponse(message_ids=ids, stored=len(new), forgotten=left_out)
    for message in new.values():
        prepare_newest(scope, message, scope.messages.add(message))
    cold_start.count_turns(scope, sum(message.role == "user" for message in new.values()))
    if request.learn != request.OFF:
        reply.job_id = scope.jobs.gather(new.values(), scope.now, policy.gather_s)
    return reply


def is_new(scope: Scope, message: pb.Message, same_id: pb.Message | None = None) -> bool:
    """False for a repeat. An id that stands for something else is an error."""
    item_id = message.id
    position = scope.messages.catalog.positions.get(item_id)
    known = same_id if position is None else scope.messages.read(position)
    if known is None and not scope.holds_item(item_id):
        return True
    if known is None or not says_the_same(known, message):
        raise AlreadyExistsError(f"the id {item_id[:80]!r} is already used for other content")
    return False


def get_message(scope: Scope, request: pb.GetRequest, _: Policy) -> pb.Message:
    return scope.messages.read(scope.messages.position_of(request.id))


def list_messages(
    scope: Scope, request: pb.ListMessagesRequest, _: Policy
) -> pb.ListMessagesResponse:
    catalog = scope.messages.catalog
    positions = in_time_order(
        request,
        catalog.times,
        catalog.ordinals.__getitem__,
        catalog.passing(scope.filter(request.filter)),
        newest_first=request.newest_first,
    )
    reply = pb.ListMessagesResponse()
    reply.next_page_token = fill_page(request, reply.messages, positions, scope.messages.read)
    return reply


def update_message(scope: Scope, request: pb.UpdateMessageRequest, _: Policy) -> pb.Message:
    position = scope.messages.position_of(request.id)
    message = scope.messages.read(position)
    message.metadata_json = patched("metadata", message.metadata_json, request.metadata_json)
    if request.HasField("expires_at"):
        forgetting.require_hot(scope.citing(message.id))
        given = request.expires_at
        message.expires_at = scope.time("expires_at", given).isoformat() if given else ""
    scope.messages.update(position, message)
    scope.keep_shown(position, b"")
    return message


def forget(scope: Scope, request: pb.ForgetRequest, _: Policy) -> pb.Removal:
    return forgetting.forget(scope, request.id)
