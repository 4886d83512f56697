"""Runs the embedding model: in this process, or, as a script, for a process that wants the memory back afterwards.

The script imports nothing of Wallbreak. It answers each line of texts with a line of vectors, both in JSON.
"""

import json
import signal
import sys
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

Model = Callable[[Sequence[str]], list[list[float]]]


class ModelAway(Exception):
    """The model cannot be used just now."""


def load(weights: Path, dimensions: int) -> Model:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    # FastEmbed's registry belongs to the process, which may be the user's, and refuses a name twice.
    name, folder = f"wallbreak/{uuid.uuid4()}", str(weights.parent.parent)
    TextEmbedding.add_custom_model(
        name, PoolingType.MEAN, True, ModelSource(hf=name), dimensions, f"onnx/{weights.name}"
    )
    model = TextEmbedding(name, cache_dir=folder, threads=1, specific_model_path=folder)
    # One at a time: with quantised weights, a text's vector would depend on the others in its batch.
    return lambda texts: [vector.tolist() for vector in model.embed(texts, batch_size=1)]


def _serve(model: Model, idle_seconds: int) -> None:
    for line in sys.stdin:
        signal.alarm(0)
        print(json.dumps(model(json.loads(line))), flush=True)
        signal.alarm(idle_seconds)


if __name__ == "__main__":
    _serve(load(Path(sys.argv[1]), int(sys.argv[2])), int(sys.argv[3]))
