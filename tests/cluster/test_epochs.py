"""A shard that was replaced while it could not reach the bucket."""

import pytest

from memshard import Client
from memshard.protos.errors import UnavailableError
from support.cluster import MEMSHARD, Cluster, call, until

pytestmark = pytest.mark.services


@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["same address", "another address"])
def test_a_router_leaves_a_replaced_shard_that_does_not_know_it(tmp_path, is_elsewhere):
    def shard():
        return call(address, "GetCluster").shards[0]

    (tmp_path / "bucket").mkdir()
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "bucket")
    with Cluster(tmp_path) as cluster:
        cluster.start_shard(0, "--bucket", link, "--log-ship-interval-s", 0.1)
        cluster.start_router("router", 1)
        cluster.wait_until_up("router")
        address, old = cluster.address("router"), cluster.processes["shard-0"]
        with Client(address, timeout=60) as client:
            ana = client.user("ana")
            ana.remember("Shipped.", learn="off")
            until(lambda: not shard().stats["unshipped_groups"])
            link.unlink()
            ana.remember("On the lost volume alone.", learn="off")

            # Binding the same socket leaves the old connection open, as a change in DNS does.
            words = ["shard", "--shard-name", "shard-0", "--data", tmp_path / "new"]
            words += ["--listen", f"unix:{tmp_path}/elsewhere"] * is_elsewhere
            cluster.start("new", [*MEMSHARD, *words, "--restore-if-empty"])
            cluster.address("new")
            if is_elsewhere:
                until(lambda: "a replaced process" in shard().error)
                with pytest.raises(UnavailableError, match="a replaced process"):
                    call(address, "GetProfile", scope={"kind": "user", "id": "ana"})
            else:
                until(lambda: shard().stats["epoch"] == 2)
                assert [message.content for message in ana.messages()] == ["Shipped."]
        assert old.poll() is None
