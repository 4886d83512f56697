"""What was recorded with each release. A folder under releases/ never changes once its release is out."""

import base64
import gzip
import json
import lzma
import re
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.json_format import MessageToDict, ParseDict
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory

FOLDER = Path(__file__).with_name("releases")
ROOT = "/recording"
"""Stands for the folder in which a recording was made."""
IDENTITY = "recorder"


@dataclass(frozen=True)
class Run:
    """One run of a workflow."""

    history: WorkflowHistory
    answers: list
    """Queries, each as its name, its arguments and what it gave after the last event."""

    @property
    def start(self):
        return self.history.events[0].workflow_execution_started_event_attributes

    @property
    def type(self):
        return self.start.workflow_type.name

    def dumps(self):
        events = _with_payloads(MessageToDict(History(events=self.history.events)), _opened)
        return json.dumps({"id": self.history.workflow_id, "answers": self.answers, **events}, separators=(",", ":"))

    @classmethod
    def loads(cls, line):
        given = json.loads(line)
        history = ParseDict(_with_payloads({"events": given["events"]}, _closed), History())
        return cls(WorkflowHistory(given["id"], history.events), given["answers"])


@dataclass(frozen=True)
class Release:
    folder: Path

    def __str__(self):
        return self.folder.name

    def bytes(self, name):
        (file,) = self.folder.glob(f"{name}.[gx]z")
        return {".gz": gzip, ".xz": lzma}[file.suffix].decompress(file.read_bytes())

    def text(self, name):
        return self.bytes(name).decode()

    def write(self, name, content):
        self.folder.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        (self.folder / f"{name}.xz").write_bytes(lzma.compress(content))

    def runs(self, *wanted):
        """All of them, or those of the workflows with these ids."""
        starts = tuple(f'{{"id":"{id}"' for id in wanted) or ""
        return [Run.loads(line) for line in self.text("histories.jsonl").splitlines() if line.startswith(starts)]

    def files(self):
        """Each file's bytes, by its path from the root."""
        return {name: text.encode("latin-1") for name, text in json.loads(self.text("files.json")).items()}

    def unpack(self, root, *folders):
        """Writes the files under these folders, as if they had been made in `root`."""
        for name, content in self.files().items():
            if name.startswith(folders):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content.replace(ROOT.encode(), bytes(root)))

    def leaks(self, *names):
        """Whatever in it tells of the machine that it was recorded on, such as these names in any value."""
        patterns = [*_LEAKS, *(rf'(?<![\w-]){re.escape(name)}(?![\w-]|":)' for name in names)]
        texts = {file.stem: self.bytes(file.stem).decode("latin-1") for file in self.folder.glob("*.[gx]z")}
        texts.pop("surface.txt", "")  # It is made from the source alone.
        return sorted(
            {
                f"{name}: {text[max(found.start() - 30, 0) : found.end() + 30]!r}"
                for name, text in texts.items()
                for pattern in patterns
                if (found := re.search(pattern, text))
            }
        )


_LEAKS = (
    r"/(?<![\w.~*>)\]/]/)(?:tmp|var|private|home|Users|root|work|opt|mnt|srv)/",
    r"site-packages|\.venv|Traceback \(most recent|\"stackTrace\"",
    rf"dentity\":\"(?!{IDENTITY}\"|history-service\")",
    r"TASK_QUEUE_KIND_STICKY|127\.0\.0\.1:\d|localhost:\d",
    r"-----BEGIN|Bearer |://[^/\s\"]+:[^/\s\"]+@|\b(?:sk-|ghp_|AKIA)\w{12}",
)

RELEASES = [Release(folder) for folder in sorted(FOLDER.glob("*/"))]
_JSON = {"encoding": base64.b64encode(b"json/plain").decode()}


def _with_payloads(node, change):
    if isinstance(node, list):
        return [_with_payloads(each, change) for each in node]
    if isinstance(node, dict):
        return change(node) or {key: _with_payloads(value, change) for key, value in node.items()}
    return node


def _opened(node):
    """As JSON and not as base64, which can be neither read, searched nor compressed."""
    return {"json": json.loads(base64.b64decode(node["data"]))} if node.get("metadata") == _JSON else None


def _closed(node):
    if node.keys() != {"json"}:
        return None
    return {"metadata": _JSON, "data": base64.b64encode(json.dumps(node["json"]).encode()).decode()}


def differences(old, new, *, reworded=False, at=""):
    """Where a value has lost or changed something. It may have gained fields and, if `reworded`, other sentences."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), reworded=reworded, at=f"{at}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, reworded=reworded, at=f"{at}[{index}]")
    elif old != new and not (reworded and all(isinstance(each, str) and " " in each for each in (old, new))):
        yield f"{at}: {old!r:.200} became {new!r:.200}"
