"""The token, and the sessions that are signed with it."""

import hmac
import os
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from pathlib import Path

from wallbreak.detect.redact import clip
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import locked, private_folder, write_file

VARIABLE = "WALLBREAK_CONSOLE_TOKEN"
SHORTEST = 16
MAX_NAME = 60
SESSION_SECONDS = 30 * 86400


class Access:
    """Checks tokens and sessions. It keeps no list of sessions: they outlive a restart, and a new token ends all."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.cookie = f"wallbreak-{self._sign('cookie')[:8]}"
        """Browsers share cookies between ports, so each console names its own."""
        self._ticket = ""

    @classmethod
    def of_home(cls, home: Path) -> "Access":
        """With the token from the environment, or else from the home, where it is made on first use."""
        if token := os.environ.get(VARIABLE, "").strip():
            return cls(_checked(token, VARIABLE))
        file = private_folder(home, "console") / "token"
        try:
            with locked(home, "console", "token"):
                if not file.exists():
                    write_file(file, secrets.token_urlsafe(32).encode(), 0o600)
            file.chmod(0o600)
            return cls(_checked(file.read_text(encoding="utf-8-sig", errors="replace").strip(), str(file)))
        except OSError as error:
            raise WallbreakError(f"Cannot use {file}: {error.strerror}. Mend that, or set {VARIABLE}.") from None

    def admits(self, token: str) -> bool:
        return _equal(token, self.token)

    def ticket(self) -> str:
        """Stands for the token, once. It is for a browser's command line, which other users of the machine can read."""
        self._ticket = secrets.token_urlsafe(32)
        return self._ticket

    def redeems(self, ticket: str) -> bool:
        if good := bool(self._ticket) and _equal(ticket, self._ticket):
            self._ticket = ""
        return good

    def session(self, name: str, now: float | None = None) -> str:
        """The cookie's value. It does not hold the token, since other servers on this host are sent it too."""
        ends = int((time.time() if now is None else now) + SESSION_SECONDS)
        claim = f"{urlsafe_b64encode(name.encode()).decode().rstrip('=')}.{ends}"
        return f"{claim}.{self._sign(claim)}"

    def person(self, session: str) -> str | None:
        """Who logged in, if the session is good."""
        claim, _, signature = session.rpartition(".")
        name, _, ends = claim.partition(".")
        if not (ends and _equal(signature, self._sign(claim))) or int(ends) < time.time():
            return None
        return urlsafe_b64decode(f"{name}==").decode()

    def _sign(self, text: str) -> str:
        return hmac.new(self.token.encode(), text.encode(errors="replace"), "sha256").hexdigest()


def tidy_name(name: str) -> str:
    return clip(" ".join(name.split()), MAX_NAME).strip()


def _checked(token: str, source: str) -> str:
    if len(token) < SHORTEST or not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"The token in {source} must be at least {SHORTEST} ASCII characters. `openssl rand -hex 32` makes one."
        )
    return token


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
