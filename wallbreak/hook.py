"""`wallbreak-hook CLIENT`: passes a coding agent's event to the gateway, and prints the gateway's reply.

It runs twice for every tool call, so it imports only what the interpreter has built in, and does not parse the event.
Whatever goes wrong, it exits 0, because clients take some other exit codes for a refusal. Without the gateway it
refuses only the calls of an agent whose hold this home has already seen.

A request is `name=value` fields that each end in a NUL, another NUL, and the body. The gateway sends spaces while it
works, and then one line.
"""

# Importing pathlib would take longer than all the rest.
# ruff: noqa: PTH100, PTH103, PTH108, PTH110, PTH111, PTH112, PTH116, PTH208, PTH211
import _socket
import os
import select
import sys
import time

USAGE = "usage: wallbreak-hook claude-code|codex|cursor|gemini|vscode [--home FOLDER] < EVENT\n"
MAX_EVENT = 8_000_000
"""Bytes. In a larger event, each string is cut to about MAX_STRING."""
MAX_STRING = 500_000
SILENCE = 0.9
"""Seconds without a byte from the gateway, after which it counts as hung."""
DELIBERATE = 10.0
"""Seconds for a start, a prompt or a stop, which may have to wait for the gateway, Temporal or the working tree."""
LONGEST = 25.0
"""Seconds after which even a working gateway is left. Clients end a hook at 30."""
SOCKET = "gateway.sock"
OFF = "off"
STARTING = "starting"
"""In the run folder while the gateway listens but is not ready."""
GAP = "gap"
"""In the run folder from the first event that the gateway did not answer, until it answers one."""
HOLDS = "holds"
ATTENDED = "CLAUDE_CODE_SESSION_ATTENDED"
"""The one variable that the gateway gets besides Wallbreak's own. It is 1 while a person sits at Claude Code."""
CALLS = ("PreToolUse", "preToolUse", "BeforeTool")
STOPS = ("Stop", "SubagentStop", "stop", "AfterAgent")
OPENINGS = ("SessionStart", "sessionStart", "UserPromptSubmit", "beforeSubmitPrompt", "BeforeAgent")
"""The clients' names for the events that are treated apart while the gateway does not answer."""
NOT_JUDGED = "Wallbreak could not judge this stop, so nothing has checked that the work is finished."

_NO_OBJECTION = b"{}\n"
_NOT_ANSWERING = "Wallbreak is not answering, so calls go ahead unsupervised. Run `wallbreak doctor`."
_MAX_ADDRESS = 100


def main() -> None:
    client, *options = sys.argv[1:] or ["--help"]
    if client.startswith("-"):
        sys.stderr.write(USAGE)
        return
    try:
        reply = _relay(client, home(options[1] if options[:1] == ["--home"] else ""))
    except Exception as error:
        sys.stderr.write(f"wallbreak-hook: {error}\n")
        reply = _NO_OBJECTION
    try:
        while reply:
            reply = reply[os.write(1, reply) :]
    except OSError:
        pass


def home(installed: str = "") -> str:
    """The same folder as `settings.home`, which is too slow to import."""
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    shared = os.environ.get("XDG_DATA_HOME", "").strip() or usual
    return os.path.abspath(os.path.expanduser(os.environ.get("WALLBREAK_HOME") or installed or f"{shared}/wallbreak"))


def is_off(home: str) -> bool:
    return os.environ.get("WALLBREAK_OFF", "0") not in ("", "0") or os.path.exists(f"{home}/{OFF}")


def connect(home: str, patience: float) -> _socket.socket:
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    line.settimeout(patience)
    address = f"{home}/run/{SOCKET}"
    try:
        if len(os.fsencode(address)) <= _MAX_ADDRESS:
            line.connect(address)
        else:  # Too long for a socket's address, so it is reached through a link with a short one.
            link = f"/tmp/wallbreak-{os.urandom(8).hex()}"
            os.symlink(address, link)
            try:
                line.connect(link)
            finally:
                os.unlink(link)
    except OSError:
        line.close()
        raise
    return line


def exchange(line: _socket.socket, ask: str, client: str, body: bytes, patience: float, longest: float) -> bytes:
    """The reply, and the line is closed. Raises OSError if the gateway is silent for `patience` seconds, or goes."""
    now = time.time()
    fields = {name: value for name, value in os.environ.items() if name.startswith(("WALLBREAK_", ATTENDED))}
    fields.update(ask=ask, client=client, parent=str(os.getppid()), sent=str(now), leaves=str(now + patience))
    head = b"".join(os.fsencode(f"{name}={value}\0") for name, value in fields.items())
    reply = b""
    try:
        line.settimeout(patience)
        line.sendall(head + b"\0" + body)
        line.shutdown(_socket.SHUT_WR)
        while not reply.endswith(b"\n"):
            if not (part := line.recv(1 << 16)) or time.time() > now + longest:
                raise ConnectionError("the gateway gave no answer")
            reply += part
    finally:
        line.close()
    return reply.lstrip()


def _relay(client: str, home: str) -> bytes:
    silence = _silence()
    event = _read_event(silence)
    if is_off(home):
        return _NO_OBJECTION
    if event is None:
        why = f"it is over {MAX_EVENT // 1_000_000} MB even with its long strings cut"
        return _warning(client, f"Wallbreak let an event through unsupervised: {why}.")
    began, cold = time.monotonic(), False
    deadline = began + (_at_start(event, silence) if _is_starting(home) else silence)
    while True:
        try:
            line = connect(home, silence)
            break
        except OSError:
            if not cold:
                _revive(home)
                # After one hook has waited for it in vain, the rest do not.
                deadline = deadline if os.path.exists(f"{home}/run/{GAP}") else began + _at_start(event, silence)
            if time.monotonic() > deadline:
                return _unanswered(client, home, event, starting=False)
            cold = True
            time.sleep(0.02)
    try:
        now = time.monotonic()
        return exchange(line, "event", client, event, max(0.05, deadline - now), began + LONGEST - now)
    except OSError:
        if not (starting := cold or _is_starting(home)):
            _revive(home)
        return _unanswered(client, home, event, starting=starting)


def _at_start(event: bytes, silence: float) -> float:
    """Seconds to wait for a gateway that is starting. A briefing, a goal and a stop are worth more than a call."""
    return max(silence, DELIBERATE) if _name(event) in (*OPENINGS, *STOPS) else silence


def _unanswered(client: str, home: str, event: bytes, *, starting: bool) -> bytes:
    """A gateway that is `starting` will find the event waiting, so that is no outage."""
    name = _name(event)
    if name in CALLS and (refusal := _held(client, home, event)):
        return refusal
    news = not starting and _is_new_outage(home)
    said = [text for text, due in ((_NOT_ANSWERING, news), (NOT_JUDGED, name in STOPS)) if due]
    return _warning(client, " ".join(said)) if said else _NO_OBJECTION


def _name(event: bytes) -> object:
    import json

    try:
        payload = json.loads(event.decode("utf-8-sig", "replace"))
        return payload.get("hook_event_name") or payload.get("hookEventName")
    except (ValueError, AttributeError, RecursionError):
        return None


def _held(client: str, home: str, event: bytes) -> bytes:
    """The refusal, if this agent is held. Only a home that has seen some hold pays for the process that finds out."""
    if not (os.path.isdir(f"{home}/{HOLDS}") and os.listdir(f"{home}/{HOLDS}")):
        return b""
    import subprocess

    command = [sys.executable, "-P", "-m", "wallbreak.coding.gateway.stand_in", client, home]
    return subprocess.run(command, input=event, capture_output=True, timeout=LONGEST, check=False).stdout


def _is_starting(home: str) -> bool:
    try:
        return time.time() - os.stat(f"{home}/run/{STARTING}").st_mtime < LONGEST
    except OSError:
        return False


def _silence() -> float:
    try:
        return min(LONGEST, max(SILENCE, SILENCE * float(os.environ.get("WALLBREAK_TIMEOUT") or 1)))
    except ValueError:
        return SILENCE


def _read_event(silence: float) -> bytes | None:
    """None if it is too large. It is still read to its end, because a client may fail on a closed pipe."""
    parts, size, deadline = [], 0, time.monotonic() + silence
    while size <= MAX_EVENT and (part := _read(deadline - time.monotonic())):
        parts.append(part)
        size += len(part)
    if size <= MAX_EVENT:
        return b"".join(parts)

    from codecs import iterdecode
    from itertools import chain

    from wallbreak.transcripts.oversize import Oversize, shrunk

    deadline += LONGEST / 2
    rest = iter(lambda: _read(min(silence, deadline - time.monotonic())), b"")
    try:
        text = iterdecode(chain(parts, rest), "utf-8", "replace")
        event = shrunk(text, string=MAX_STRING, kept=MAX_EVENT, values=MAX_EVENT).encode()
    except Oversize:
        all(rest)
        return None
    return event if len(event) <= MAX_EVENT else None


def _read(patience: float) -> bytes:
    return os.read(0, 1 << 16) if patience > 0 and select.select([0], [], [], patience)[0] else b""


def _revive(home: str) -> None:
    """Starts the gateway, or replaces a hung one, from a process that holds none of the client's pipes."""
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (0, 1, 2)]
    command = [sys.executable, "-P", "-m", "wallbreak.coding.gateway.gateway", "revive", home]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet, setsid=True)


def _is_new_outage(home: str) -> bool:
    try:
        for folder in (home, f"{home}/run"):
            os.makedirs(folder, 0o700, exist_ok=True)
        os.close(os.open(f"{home}/run/{GAP}", os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    return True


def _warning(client: str, plain: str) -> bytes:
    """For the person. Cursor has no field for that."""
    return _NO_OBJECTION if client == "cursor" else f'{{"systemMessage": "{plain}"}}\n'.encode()


if __name__ == "__main__":
    main()
