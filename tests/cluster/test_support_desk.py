"""A support team's whole job, as the manual tells it, with every part a process of its own."""

import contextlib
import json
import shutil

import pytest

from memshard import Client
from memshard.common.settings import as_environment
from support.cluster import Cluster, command, until
from support.minio import running_minio

DANA, RAJ = "dana@brightpath.example", "raj@brightpath.example"
TICKETS = [
    (RAJ, "2025-05-02 08:00", "customer", "hey, raj here. I think I prefer Slack."),
    (DANA, "2025-04-18 16:02", "customer", "export is broken AGAIN, error E4021 every time"),
    (DANA, "2025-04-18 16:03", "agent", "I've escalated it and applied a $50 credit."),
    (DANA, "2025-04-18 16:04", "customer", "ok. card on file is 4111 1111 1111 1111"),
    (DANA, "2025-02-03 09:14", "customer", "thx! also pls don't call me, i prefer email."),
    *((f"c{n}", "2025-01-05 10:00", "customer", f"where is order {n}?") for n in range(30)),
]


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.services)])
def cluster(request, tmp_path):
    with contextlib.ExitStack() as stack:
        bucket = {}
        if request.param == "s3":
            bucket = as_environment(stack.enter_context(running_minio(tmp_path / "minio"))[1])
        cluster = stack.enter_context(Cluster(tmp_path, **bucket))
        cluster.start_shard(0)
        cluster.start_router("router", 1)
        cluster.wait_until_up("router")
        yield cluster


def test_a_support_desk_imports_reviews_grows_restores_and_erases(cluster, tmp_path):
    address = cluster.address("router")

    def memshard(*words, key=None, status=0):
        variables = {"MEMSHARD_ADDRESS": address} | ({"MEMSHARD_API_KEY": key} if key else {})
        done = command(*words, **cluster.environment | variables)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).strip()

    operator = memshard("keys", "create", "--role", "admin")
    bot = memshard("keys", "create", "--tenant", "desk", "--role", "write", key=operator)
    history = tmp_path / "tickets.jsonl"
    fields = ("user_id", "created_at", "sender", "body")
    history.write_text("\n".join(json.dumps(dict(zip(fields, it, strict=True))) for it in TICKETS))
    load = ("import", "--format", "chat", "--learn", "wait", history)
    assert memshard(*load, key=bot) == "Imported 35 items into 32 scopes."

    with Client(address, api_key=bot, timeout=60) as client:
        dana, org = client.user(DANA), client.org("brightpath")
        org.add_fact("on_plan", "Enterprise")
        org.remember("Our SSO runs on Okta.", author=DANA, learn="wait")
        told = dana.recall("E4021 again. which plan are we on?", also=[org], strict=True).text
        assert "export is broken" in told and "Enterprise" in told
        assert "4111" not in dana.recall("card on file", strict=True).text

        dana.remember("I prefer phone calls now.", learn="wait")
        assert [fact.object for fact in dana.facts(predicate="prefers")] == ["phone calls"]
        (unsure,) = client.reviews()
        memshard("review", "--user", RAJ, "--approve", unsure.fact.id, key=bot)
        assert "prefers Slack" in client.user(RAJ).recall("how to contact", strict=True).text

        dana.forget(next(it.id for it in dana.messages() if "4111" in it.content))
        assert "1 forgotten earlier" in memshard(*load, key=bot)

        def everything():
            return {
                scope.id: ([*scope.messages()], [*scope.facts(history=True)])
                for scope in client.scopes()
            }

        before = everything()
        # As a script would, without waiting for the new shard to listen.
        cluster.start_shard(1)
        assert "2 shards" in memshard("cluster", "add", "--timeout", 60, key=operator)
        assert everything() == before

        def is_backed_up():
            shards = json.loads(memshard("cluster", "status", "--json", key=operator))["shards"]
            return not any(shard["stats"]["unshipped_groups"] for shard in shards)

        until(is_backed_up)
        cluster.processes["shard-1"].kill()
        cluster.processes["shard-1"].wait()
        shutil.rmtree(tmp_path / "shard-1")
        trouble = memshard("scopes", "--timeout", 0.5, key=bot, status=1)
        assert trouble.startswith("memshard scopes: shard-1 is unavailable")
        memshard("wal", "replay", "--shard", "shard-1", "--into", tmp_path / "shard-1")
        cluster.restart_the_dead()
        assert everything() == before

    memshard("erase", "--user", DANA, "--yes", key=bot)
    left = memshard("export", "--all", key=bot)
    assert "Enterprise" in left and RAJ in left
    assert not any(word in left for word in (DANA, "E4021", "Okta"))
    assert not any("brightpath" in cluster.log(name) for name in cluster.processes)
