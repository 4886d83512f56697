"""The sentence-embedding model. Importing this needs the `embeddings` extra."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json")
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
"""The first that a model has is used. Quantised weights are a quarter of the size, and twice as fast."""


class Embedder:
    def __init__(self, model: str, *, download: bool) -> None:
        """Raises FileNotFoundError if the model is not on this machine and may not be downloaded."""
        try:
            weights = _weights(model, offline=True)
        except FileNotFoundError:
            if not download or Path(model).expanduser().is_absolute():
                raise
            weights = _weights(model, offline=False)
        folder = weights.parent.parent
        self.dimensions: int = json.loads((folder / "config.json").read_bytes())["hidden_size"]
        # FastEmbed's registry belongs to the process, which may be the user's, and refuses a name twice.
        name = f"wallbreak/{uuid.uuid4()}"
        TextEmbedding.add_custom_model(
            name, PoolingType.MEAN, True, ModelSource(hf=model), self.dimensions, f"onnx/{weights.name}"
        )
        self._model = TextEmbedding(name, cache_dir=str(folder), threads=1, specific_model_path=str(folder))

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text."""
        # One at a time: with quantised weights, a text's vector would depend on the others in its batch.
        return np.array(list(self._model.embed(texts, batch_size=1)), np.float32).reshape(-1, self.dimensions)


def _weights(model: str, *, offline: bool) -> Path:
    def fetch(file: str) -> Path:
        if (folder := Path(model).expanduser()).is_absolute():
            (folder / file).stat()
            return folder / file
        return Path(hf_hub_download(model, file, local_files_only=offline))

    for file in _DESCRIPTION:
        fetch(file)
    with suppress(EntryNotFoundError, FileNotFoundError):
        return fetch(_WEIGHTS[0])
    return fetch(_WEIGHTS[1])
