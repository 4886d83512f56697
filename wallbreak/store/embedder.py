"""The sentence-embedding model. Importing this needs the `embeddings` extra."""

import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray

from wallbreak.local.daemon import is_daemon
from wallbreak.logs import log
from wallbreak.store import model_runner
from wallbreak.store.model_runner import ModelAway

Vectors = NDArray[np.float32]

_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json")
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
"""The first that a model has is used. Quantised weights are a quarter of the size, and twice as fast."""
_IDLE_SECONDS = 20
_PATIENCE = 2.5
"""Seconds. An agent that is at a wall waits 3 s for its lessons, and some are better than none."""


class Embedder:
    def __init__(self, model: str, *, download: bool) -> None:
        """Raises FileNotFoundError if the model is not on this machine and may not be downloaded."""
        try:
            weights = _weights(model, offline=True)
        except FileNotFoundError:
            if not download or Path(model).expanduser().is_absolute():
                raise
            weights = _weights(model, offline=False)
        self.dimensions: int = json.loads((weights.parent.parent / "config.json").read_bytes())["hidden_size"]
        self._model = (_Apart if is_daemon() else model_runner.load)(weights, self.dimensions)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text. Raises `ModelAway` if the model's process is slow to start, or fails."""
        return np.array(self._model(texts), np.float32).reshape(-1, self.dimensions)


class _Apart:
    """The model in a process that starts when it is needed and soon ends. Nothing else gives back its 130 MB."""

    def __init__(self, weights: Path, dimensions: int) -> None:
        self._command = [sys.executable, "-P", model_runner.__file__, str(weights), str(dimensions), str(_IDLE_SECONDS)]
        self._process: subprocess.Popen[str] | None = None
        self._turns = ThreadPoolExecutor(1, "wallbreak-model")

    def __call__(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            return self._turns.submit(self._ask, json.dumps(texts)).result(_PATIENCE)
        except OSError as error:
            raise ModelAway(f"the model's process did not answer: {str(error) or 'it is still starting'}") from error

    def _ask(self, line: str) -> list[list[float]]:
        for _ in range(2):  # It may have ended since it was last asked.
            process = self._process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            with suppress(BrokenPipeError, ValueError):
                print(line, file=process.stdin, flush=True)
                return list(json.loads(process.stdout.readline()))
            process.kill()
            self._process = None
        log().error("the embedding model's process failed, so recall goes by fingerprint and full text")
        raise ChildProcessError("it ended")

    def _start(self) -> "subprocess.Popen[str]":
        process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        threading.Thread(target=process.wait, name="reap-model", daemon=True).start()
        return process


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
