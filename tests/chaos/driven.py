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
_NOT_YET = {1: "Temporal", 2: "already being run"}


async def launched(stage, random, id):
    folder, question = stage.cluster.project(id), QUESTION if random.random() < 0.5 else ""
    agent = (sys.executable, "-S", str(Path(__file__).with_name("scripted_agent.py")), id, question, *_PARTS)
    command = ("run", "Write the three parts", "--id", id, "--done", _CHECK, "--", *agent)
    stage.begin(id)
    fills = None if stage.cluster.disk.full else stage.cluster.disk.fills
    while True:
        code = await exit_code(stage.cluster.fork("launcher", programs.command, *command, folder=folder, log=id))
        if code == 0:
            break
        # It does not start while Temporal is out of reach, or while its predecessor's processes are dying.
        last_words = (stage.cluster.folder / "logs" / f"{id}.log").read_text()[-400:]
        put_off = code in _NOT_YET and _NOT_YET[code] in last_words
        assert put_off or code == -signal.SIGKILL, f"exit {code}: {last_words}"
    undone = random.random() < 0.5
    parts = _PARTS
    if undone:
        stage.edit(id, folder / _PARTS[0])
        state = await stage.roll_back(id)
        if (state.last_rollback.stays or state.last_rollback.skipped) and stage.cluster.disk.fills != fills:
            parts = ()  # A full disk takes no snapshot, and the rollback has said so.
    for part in parts:
        stage.ledger.write("file", id, path=str(folder / part), text=None if undone else "")
    stage.end(id, "failed" if undone else "done")
