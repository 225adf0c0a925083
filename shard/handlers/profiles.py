"""Reading, editing and compiling the profile."""

from memshard.protos import limits
from memshard.protos import memory_pb2 as pb
from memshard.protos.errors import VersionConflictError
from memshard.shard.handlers.paging import fill_page, in_arrival_order
from memshard.shard.handlers.policy import Policy
from memshard.shard.learn.compiler import compile_into
from memshard.shard.memory.jsontext import patched
from memshard.shard.memory.profiles import blank_narrative, check_profile
from memshard.shard.memory.scope import Scope
from memshard.shard.memory.speakers import adopt_own_facts


def get_profile(scope: Scope, _request: pb.GetProfileRequest, _: Policy) -> pb.Profile:
    return scope.current_profile()


def update_profile(scope: Scope, request: pb.UpdateProfileRequest, policy: Policy) -> pb.Profile:
    header = scope.ledger.header
    # A version made by the compiler changes nothing that a caller writes, so it is no conflict.
    if request.HasField("if_version") and not (
        header.profile_edited_version <= request.if_version <= header.profile_version
    ):
        raise VersionConflictError(
            f"the profile is at version {header.profile_version}, not {request.if_version}"
        )
    profile = scope.profiles.read()
    for field in ("name", "time_zone", "summary"):
        if request.HasField(field):
            setattr(profile, field, getattr(request, field))
    profile.preferences_json = patched(
        "preferences", profile.preferences_json, request.preferences_json, limits.PROFILE_BYTES
    )
    profile.attributes_json = patched(
        "attributes", profile.attributes_json, request.attributes_json, limits.PROFILE_BYTES
    )
    check_profile(profile)
    if profile == scope.profiles.read():
        return scope.current_profile()
    if profile.name != scope.profiles.name:
        adopt_own_facts(scope, profile.name)
    if policy.learners.narrates_at_once:
        compile_into(scope, policy.learners, profile)
    else:
        # The old narrative may state an attribute that was just changed.
        blank_narrative(profile)
        scope.jobs.request_compile(scope.now, 0)
    scope.profiles.add_version(profile, scope.stamp())
    header.profile_edited_version = profile.version
    return profile


def list_profile_versions(
    scope: Scope, request: pb.ListRequest, _: Policy
) -> pb.ListProfileVersionsResponse:
    versions = in_arrival_order(request, scope.profiles.versions(), newest_first=True)
    reply = pb.ListProfileVersionsResponse()
    reply.next_page_token = fill_page(request, reply.versions, versions, pb.Profile.FromString)
    return reply


def compile_profile(scope: Scope, _request: pb.CompileProfileRequest, policy: Policy) -> pb.Profile:
    """With a model this only queues the job. The service then waits for it."""
    profile = scope.profiles.read()
    if policy.learners.narrates_at_once:
        if compile_into(scope, policy.learners, profile):
            scope.profiles.add_version(profile, scope.stamp())
    elif scope.ledger.header.last_ordinal or profile.version:
        scope.jobs.request_compile(scope.now, 0)
    return profile
