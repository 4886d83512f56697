import json
from pathlib import Path

import pytest

from wallbreak import transcripts


@pytest.fixture
def read(tmp_path):
    """Reads a path, bytes, or records saved as JSON Lines. Gives the runs and the problems."""

    def read(content):
        path = content if isinstance(content, Path) else tmp_path / "transcript.jsonl"
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content).encode()
        if isinstance(content, bytes):
            path.write_bytes(content)
        problems = []
        runs = [run for source in transcripts.find([path]) for run in transcripts.read(source, problems.append)]
        return runs, problems

    return read


@pytest.fixture
def runs_of(read):
    def runs_of(content):
        runs, problems = read(content)
        assert [problem for problem in problems if not problem.gap] == []
        return runs

    return runs_of
