"""One real two-shard server for all tests that leave it running. Each test has its own user."""

import uuid

import pytest

from memshard.testing import Server


@pytest.fixture(scope="session")
def server():
    with Server(shards=2) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    # Generous, so that a busy test machine does not turn a recall into a degraded one.
    with server.client(timeout=60, recall_timeout=60) as connected:
        yield connected


@pytest.fixture
def user(client):
    return client.user(f"user-{uuid.uuid4().hex[:12]}")
