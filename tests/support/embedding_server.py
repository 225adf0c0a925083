"""An OpenAI-compatible embeddings endpoint on loopback, whose one insight is a list of synonyms."""

import asyncio
import contextlib
import re
import zlib

import numpy as np
from aiohttp import web

# Static vectors see nothing in common between these.
SYNONYMS = {"zorbling": "quaffle"}


class Embeddings:
    def __init__(self):
        self.url = ""
        self.size = 256
        self.status = 200
        self.body = None
        self.inputs = []
        self.keys = set()
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request):
        asked = await request.json()
        self.inputs += asked["input"]
        self.keys.add(request.headers.get("Authorization"))
        await self.answering.wait()
        if self.status != 200 or any("REFUSED" in text or not text for text in asked["input"]):
            return web.json_response(asked, status=400 if self.status == 200 else self.status)
        rows = [
            {"index": index, "embedding": self._vector(asked["model"], text)}
            for index, text in enumerate(asked["input"])
        ]
        return web.json_response(self.body or {"data": rows[::-1]})

    def _vector(self, model, text):
        # As with some real models, all texts lie close together.
        vector = np.full(self.size, 3.0)
        for word in re.findall(r"\w{4,}", text.lower()):
            seed = zlib.crc32(f"{model} {SYNONYMS.get(word, word)}".encode())
            vector += np.random.default_rng(seed).normal(size=self.size)
        return vector.tolist()


@contextlib.asynccontextmanager
async def embedding_server():
    embeddings, app = Embeddings(), web.Application()
    app.router.add_post("/v1/embeddings", embeddings.handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    embeddings.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    try:
        yield embeddings
    finally:
        embeddings.answering.set()
        await runner.cleanup()
