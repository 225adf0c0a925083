import uuid

import pytest

from memshard.testing import Server
from support.scripted_model import ScriptedModel


@pytest.fixture(scope="session")
def running_model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture
def model(running_model):
    yield running_model
    running_model.reset()


@pytest.fixture(scope="session")
def model_client(running_model):
    """Of a server whose facts come from the scripted model, and whose narratives do not."""
    flags = [*running_model.flags, "--model-concurrency", "32"]
    with Server(flags=flags) as server, server.client(timeout=60, recall_timeout=60) as client:
        yield client


@pytest.fixture
def ana(model_client, model):
    return model_client.user(f"ana-{uuid.uuid4().hex[:12]}")
