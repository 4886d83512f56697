"""A scripted agent under `wallbreak run`, which is run again whenever its launcher is killed."""

import signal
import sys
from pathlib import Path

from tests.chaos import programs
from tests.chaos.stage import QUESTION, exit_code

_PARTS = ("first", "second", "third")
_CHECK = (
    f'for part in {" ".join(_PARTS)}; do test -f $part || {{ echo "AssertionError: no $part part"; exit 1; }}; done'
)


async def launched(stage, random, id):
    folder, question = stage.cluster.project(id), QUESTION if random.random() < 0.5 else ""
    agent = (sys.executable, "-S", str(Path(__file__).with_name("scripted_agent.py")), id, question, *_PARTS)
    command = ("run", "Write the three parts", "--id", id, "--done", _CHECK, "--", *agent)
    stage.begin(id)
    while True:
        code = await exit_code(stage.cluster.fork("launcher", programs.command, *command, folder=folder, log=id))
        if code == 0:
            break
        # A launcher that cannot reach Temporal as it starts says so and exits.
        last_words = (stage.cluster.folder / "logs" / f"{id}.log").read_text()[-400:]
        assert code == -signal.SIGKILL or (code == 1 and "Temporal" in last_words), f"exit {code}: {last_words}"
    undone = random.random() < 0.5
    if undone:
        await stage.roll_back(id)
    for part in _PARTS:
        stage.ledger.write("file", id, path=str(folder / part), text=None if undone else "")
    stage.end(id, "failed" if undone else "done")
