"""The published folder: what the agents may put there, how that is taken back, and the checks on it."""

import asyncio
import hashlib
import re
import secrets
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError

import wallbreak
from activities import repository
from activities.release import Release

CHANNELS = {"releases": "final versions, such as 1.2.0", "previews": "all others, such as 1.2.0rc1"}


def archive_path(release: Release, channel: str) -> Path:
    return Path(release.site, "packages", channel, f"{release.tag}.tar.gz")


def notes_path(release: Release) -> Path:
    return Path(release.site, "notes", f"{release.tag}.md")


async def publish(path: Path, content: bytes) -> None:
    """Logs the inverse, then puts the file in place. A rollback finds it there whole or not at all."""
    job, sha256 = await wallbreak.current_assignment(), hashlib.sha256(content).hexdigest()
    if await asyncio.to_thread(is_published, str(path), sha256):
        return
    staged = await asyncio.to_thread(_stage, path, content)
    try:
        undo = wallbreak.Undo(inverse="withdraw", args={"path": str(path), "sha256": sha256})
        async with job.undoable("put", {"path": str(path), "sha256": sha256}, undo):
            staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _stage(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{secrets.token_hex(8)}")
    staged.write_bytes(content)
    return staged


def is_published(path: str, sha256: str) -> bool:
    file = Path(path)
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == sha256


def withdraw(path: str, sha256: str) -> None:
    """Does nothing if the file is gone, and refuses if it is no longer the one that was published."""
    if Path(path).exists() and not is_published(path, sha256):
        raise ValueError(f"{path} has been changed since it was published")
    Path(path).unlink(missing_ok=True)


@activity.defn
async def archive_is_published(release: Release) -> bool:
    path = archive_path(release, "releases" if re.fullmatch(r"[\d.]+", release.version) else "previews")
    sha256 = hashlib.sha256(await repository.archive(release)).hexdigest()
    return await asyncio.to_thread(is_published, str(path), sha256)


@activity.defn
async def notes_cover_changes(release: Release) -> None:
    path = notes_path(release)
    if not path.is_file():
        raise ApplicationError(f"No notes are published for {release.tag}.")
    notes = await asyncio.to_thread(path.read_text, encoding="utf-8")
    if missing := [change for change in await repository.changes(release) if change.split()[0] not in notes]:
        raise ApplicationError(f"The notes leave out: {'; '.join(missing)}")
