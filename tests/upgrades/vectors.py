"""Vectors for a store's lessons without a model, so that their formats can be recorded and read in a moment."""

import hashlib
from contextlib import contextmanager
from unittest import mock

import numpy as np

MODEL = "words"


class Words:
    """Stands in for the embedding model: texts are near if they have words in common."""

    dimensions = 32

    def __init__(self, model, *, download):
        pass

    def embed(self, texts):
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector += np.frombuffer(hashlib.sha256(word.encode()).digest(), np.int8)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@contextmanager
def indexed():
    """Also makes a store keep an index file, which it otherwise does only from a thousand lessons on."""
    with (
        mock.patch("wallbreak.store.embedder.Embedder", Words),
        mock.patch.multiple("wallbreak.store.vectors", FEW=0, _SAVE_EVERY=1),
    ):
        yield
