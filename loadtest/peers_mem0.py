"""mem0 in its best local set-up: hybrid search, `infer=False`, and a store for each user.

Its embedded Qdrant scans a whole store for every search, so small stores suit it best. It is
Python inside the caller, so calls go one at a time.
"""

import os
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from memshard.loadtest.datasets import Scope
from memshard.loadtest.harness import require
from memshard.loadtest.peers import DIMENSIONS, TOP, MiniLM, System, Turn, Way, text_of

_LANGUAGE_MODEL = "en_core_web_sm"


@asynccontextmanager
async def opened(dialogues: Sequence[Scope]) -> AsyncIterator[System]:
    embedder = MiniLM()
    with tempfile.TemporaryDirectory(prefix="mem0-") as folder:
        os.environ["MEM0_DIR"] = folder
        keywords = _keyword_encoder(folder)
        stores = {
            dialogue.id: _store(Path(folder, str(number)), embedder, keywords)
            for number, dialogue in enumerate(dialogues)
        }
        turn_of: dict[str, str] = {}

        async def load(user: str, turns: list[Turn]) -> None:
            messages = [{"role": turn["role"], "content": text_of(turn)} for turn in turns]
            added = stores[user].add(messages, user_id=user, infer=False)["results"]
            turn_of.update((it["id"], turn["id"]) for it, turn in zip(added, turns, strict=True))

        async def search(user: str, query: str) -> list[str]:
            found = stores[user].search(query, top_k=TOP, filters={"user_id": user}, threshold=0)
            return [turn_of[memory["id"]] for memory in found["results"]]

        async def check_keywords() -> None:
            # mem0 falls back to vectors alone with no more than a log line.
            store, question = stores[dialogues[0].id].vector_store, dialogues[0].questions[0]
            require(store.keyword_search(question.text), "mem0's keyword search finds nothing")

        way = Way("one at a time", 1, search, lambda user, turn: load(user, [turn]))
        try:
            yield System(
                ["mem0ai", "qdrant-client"], [way], load, 1, check_keywords, None, embedder
            )
        finally:
            for store in stores.values():
                store.vector_store.client.close()


def _keyword_encoder(folder: str) -> Any:
    """mem0's own BM25 encoder, with spaCy's stop words in place of a downloaded list."""
    import spacy
    from fastembed import SparseTextEmbedding
    from spacy.lang.en.stop_words import STOP_WORDS

    # If it were missing, mem0 would download and install it.
    require(
        spacy.util.is_package(_LANGUAGE_MODEL),
        f"mem0 needs spaCy's model: python -m spacy download {_LANGUAGE_MODEL}",
    )
    return SparseTextEmbedding(
        "Qdrant/bm25", cache_dir=folder, specific_model_path=folder, stopwords=STOP_WORDS
    )


def _store(folder: Path, embedder: MiniLM, keywords: Any) -> Any:
    from mem0 import Memory

    folder.mkdir()
    # mem0 always builds these two clients. Neither is ever called.
    unused = {
        "provider": "openai",
        "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:0"},
    }
    vectors = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": str(folder / "history.db"),
            "llm": unused,
            "embedder": unused,
        }
    )
    memory.embedding_model = embedder
    memory.vector_store._bm25_encoder = keywords
    return memory
