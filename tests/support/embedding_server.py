"""An OpenAI-compatible embeddings endpoint on loopback, whose one insight is a list of synonyms."""

import re
import zlib

import numpy as np

from support.scripted_model import Response, ScriptedModel, fails

# Static vectors see nothing in common between these.
SYNONYMS = {"zorbling": "quaffle"}


class Embeddings(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.size = 256
        self.status = 200
        self.body = None
        self.otherwise = self._embed

    @property
    def inputs(self):
        """Each text that it was sent, with the model that was asked for."""
        return [(it.body["model"], text) for it in self.requests for text in it.body["input"]]

    def _embed(self, request):
        model, texts = request.body["model"], request.body["input"]
        if request.path != "/v1/embeddings":
            return fails(404)
        if self.status != 200 or any("REFUSED" in text or not text for text in texts):
            return Response(request.body, 400 if self.status == 200 else self.status)
        if any("ENORMOUS" in text for text in texts):
            return fails(500, "input is too large to process. increase the physical batch size")
        rows = [
            {"index": index, "embedding": self._vector(model, text)}
            for index, text in enumerate(texts)
        ]
        return Response(self.body or {"data": rows[::-1]})

    def _vector(self, model, text):
        # As with some real models, all texts lie close together.
        vector = np.full(self.size, 3.0)
        for word in re.findall(r"\w{4,}", text.lower()):
            seed = zlib.crc32(f"{model} {SYNONYMS.get(word, word)}".encode())
            vector += np.random.default_rng(seed).normal(size=self.size)
        return vector.tolist()
