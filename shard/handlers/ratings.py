"""People's judgements of recalled items, kept for assessing relevance."""

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import NotFoundError
from memshard.shard.handlers.paging import fill_page, in_arrival_order, resume_key
from memshard.shard.handlers.policy import Policy
from memshard.shard.memory.ledger import RATING
from memshard.shard.memory.scope import Scope


def rate_recall(scope: Scope, request: pb.RateRecallRequest, _: Policy) -> pb.Rating:
    if not scope.holds_item(request.item_id):
        raise NotFoundError(f"this scope has no message, fact or episode {request.item_id[:80]!r}")
    rating = pb.Rating(
        query=request.query,
        item_id=request.item_id,
        helpful=request.helpful,
        rated_at=scope.stamp(),
    )
    store_rating(scope, rating)
    return rating


def store_rating(scope: Scope, rating: pb.Rating) -> None:
    limits.check_size("query", rating.query, limits.SUMMARY_BYTES)
    scope.ledger.put(RATING, scope.ledger.next_ordinal(), rating.SerializeToString())


def list_ratings(scope: Scope, request: pb.ListRequest, _: Policy) -> pb.ListRatingsResponse:
    after = (resume_key(request) or (0, 0))[1]
    rows = in_arrival_order(request, scope.ledger.scan(RATING, max(after, 0)))
    reply = pb.ListRatingsResponse()
    reply.next_page_token = fill_page(request, reply.ratings, rows, pb.Rating.FromString)
    return reply
