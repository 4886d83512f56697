"""Answers one call while the gateway does not, from the holds that this home has seen. A hook runs it as a process."""

import json
import os
import sys
from pathlib import Path

from wallbreak import settings as configuration
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.dialect import Json
from wallbreak.coding.dialects.events import HookReply
from wallbreak.edge import outage
from wallbreak.edge.connection import Connection


def answer(client: str, home: str, body: bytes) -> Json:
    """The refusal in the client's dialect. Empty if the call may run."""
    payload = clients.parsed(body)
    dialect = clients.sender(client, payload)
    if (event := dialect.read(payload)) is None or event.verb:
        return {}
    settings = configuration.salvage(Path(event.folder or Path.home())).settings.but(home=Path(home))
    assignment = clients.assignment_id(dialect.name, event.session, os.environ)
    verdict = outage.unasked(Connection(settings), assignment, event.agent)
    return {} if verdict else dialect.write(event, HookReply(refused=True, text=verdict.message))


if __name__ == "__main__" and (refusal := answer(sys.argv[1], sys.argv[2], sys.stdin.buffer.read())):
    sys.stdout.write(json.dumps(refusal) + "\n")
