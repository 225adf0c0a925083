import asyncio

import pytest

from memshard.protos.errors import InvalidArgumentError
from memshard.shard.recall.embedder import Embedder
from memshard.shard.recall.embedder_models import EmbedderError
from memshard.shard.recall.embedder_settings import EmbedderSettings
from memshard.shard.recall.message_index import MessageIndex
from memshard.shard.recall.text_index import TextIndex
from support.embedding_server import Embeddings
from support.indexes import add, build, search
from support.scripted_model import fails

TEXTS = ["green tea", "the quaffle", "", "an overdue invoice"]


@pytest.fixture
def endpoint():
    with Embeddings() as served:
        yield served


@pytest.fixture
async def open_embedder():
    opened = []

    def open_one(url="", model="small", **others):
        others = {f"embedder_{name}": value for name, value in others.items()}
        others.setdefault("embedder_query_timeout_s", 30)
        opened.append(Embedder.open(EmbedderSettings(model, url, **others)))
        return opened[-1]

    yield open_one
    for embedder in opened:
        await embedder.close()


async def fill(embedder, index, texts=TEXTS):
    while await embedder.catch_up(index, texts.__getitem__):
        pass
    assert not embedder.is_behind(index)


async def ask(lexicon, embedder, index, text):
    return search(lexicon, index, text, 1, embedding=await embedder.for_query(text))[0]


def test_no_model_means_no_embedder():
    assert Embedder.open(EmbedderSettings()) is None


@pytest.mark.parametrize("kind", [MessageIndex, TextIndex])
async def test_models_vectors_add_matches_and_survive_packing(
    lexicon, endpoint, open_embedder, kind
):
    embedder, index = open_embedder(endpoint.url, api_key="dummy"), build(lexicon, TEXTS, kind)
    assert await ask(lexicon, embedder, index, "zorbling") == []
    await fill(embedder, index)
    index = kind.unpack(lexicon, index.pack())
    assert not embedder.is_behind(index)
    assert await ask(lexicon, embedder, index, "zorbling") == [1]
    assert await ask(lexicon, embedder, index, "how do volcanoes form?") == []
    assert {it.headers["Authorization"] for it in endpoint.requests} == {"Bearer dummy"}

    late = add(index, "We adopted a puppy.")
    assert embedder.is_behind(index)
    assert await ask(lexicon, embedder, index, "pets") == [late]
    index.remove(1)
    assert await ask(lexicon, embedder, index, "zorbling") == []


@pytest.mark.parametrize(("model", "size"), [("other", 256), ("small", 384)])
async def test_another_models_vectors_are_never_compared_and_get_replaced(
    lexicon, endpoint, open_embedder, model, size
):
    index = build(lexicon, TEXTS)
    await fill(open_embedder(endpoint.url), index)
    endpoint.size = size
    other = open_embedder(endpoint.url, model)
    embedding = await other.for_query("zorbling")
    assert search(lexicon, index, "zorbling", embedding=embedding, min_score=0) == search(
        lexicon, index, "zorbling", min_score=0
    )
    assert other.is_behind(index)
    await fill(other, index)
    assert await ask(lexicon, other, index, "zorbling") == [1]


async def test_hanging_endpoint_is_waited_for_once_and_keywords_still_answer(
    lexicon, endpoint, open_embedder
):
    embedder = open_embedder(endpoint.url, query_timeout_s=0.05, timeout_s=0.05)
    index = build(lexicon, TEXTS)
    endpoint.hold()
    with pytest.raises(EmbedderError, match="in time"):
        await embedder.catch_up(index, TEXTS.__getitem__)
    assert await embedder.for_query("tea") is None
    again = asyncio.ensure_future(ask(lexicon, embedder, index, "tea"))
    await asyncio.sleep(0)
    assert again.result() == [0]


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("status", 401, "HTTP 401"),
        ("status", 400, "HTTP 400"),
        ("status", 307, "HTTP 307"),
        ("body", {"data": [{"embedding": [1.0]}]}, "one embedding for each"),
        ("body", {"data": [{"index": n, "embedding": [1] * 256} for n in (0, 2, 2)]}, "for each"),
        ("body", {"data": "green tea"}, "not a list of embeddings"),
        ("size", 8, "changed size"),
    ],
)
async def test_failure_names_its_cause_without_the_text_and_loses_no_work(
    lexicon, endpoint, open_embedder, fault, value, message
):
    embedder, index = open_embedder(endpoint.url), build(lexicon, TEXTS)
    assert await embedder.for_query("tea")
    healthy = getattr(endpoint, fault)
    setattr(endpoint, fault, value)
    with pytest.raises(EmbedderError, match=message) as raised:
        await fill(embedder, index)
    assert "tea" not in str(raised.value)
    setattr(endpoint, fault, healthy)
    await fill(embedder, index)
    assert await ask(lexicon, embedder, index, "zorbling") == [1]


async def test_an_endpoint_that_asks_for_a_pause_is_left_alone(lexicon, endpoint, open_embedder):
    embedder, index = open_embedder(endpoint.url), build(lexicon, TEXTS)
    endpoint.script(fails(429, Retry_After="600"))
    for cause in ("HTTP 429", "pause"):
        with pytest.raises(EmbedderError, match=cause):
            await fill(embedder, index)
    assert await embedder.for_query("tea") is None
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("why", ["REFUSED", "ENORMOUS"])
async def test_text_that_the_model_refuses_holds_up_no_other(lexicon, endpoint, open_embedder, why):
    texts = [f"{why} cello", *TEXTS]
    embedder, index = open_embedder(endpoint.url), build(lexicon, texts)
    await fill(embedder, index, texts)
    assert await ask(lexicon, embedder, index, "zorbling") == [2]
    assert await ask(lexicon, embedder, index, "cello") == [0]


async def test_credentials_never_reach_the_endpoint(lexicon, endpoint, open_embedder):
    texts = ["the DSN is postgres://app:FAKE-pw-4471@db.invalid/shop"]
    embedder = open_embedder(endpoint.url)
    await fill(embedder, build(lexicon, texts), texts)
    await embedder.for_query(texts[0])
    sent = str(endpoint.inputs)
    assert sent.count("the DSN is") == 2
    assert "FAKE-pw" not in sent


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embedder_url": "http://127.0.0.1:1"}, "needs --embedder-model"),
        ({"embedder_url": "ftp://127.0.0.1", "embedder_model": "m"}, "http or https"),
        ({"embedder_pooling": "max"}, "mean, first"),
        ({"embedder_timeout_s": 0}, "above 0"),
    ],
)
def test_bad_setting_is_named(settings, message):
    with pytest.raises(InvalidArgumentError, match=message):
        EmbedderSettings(**settings)


def test_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"model\.onnx does not exist"):
        Embedder.open(EmbedderSettings(str(tmp_path)))


@pytest.mark.services  # downloads a 23 MB model
async def test_onnx_model_by_name_finds_what_static_vectors_miss(lexicon, open_embedder):
    texts = [*TEXTS, "I love sushi and ramen.", "word " * 5000]
    embedder = open_embedder(model="Xenova/all-MiniLM-L6-v2", file="onnx/model_quantized.onnx")
    index = build(lexicon, texts)
    assert 4 not in search(lexicon, index, "best meal")[0]
    await fill(embedder, index, texts)
    assert await ask(lexicon, embedder, index, "best meal") == [4]
