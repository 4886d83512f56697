"""The Git side of a release."""

import asyncio
import re
from subprocess import DEVNULL, PIPE

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.release import Release


class GitError(ValueError):
    """Git works on local files, so it would fail in the same way again. A `ValueError` tells Wallbreak that."""


async def git(repo: str, *args: str) -> bytes:
    process = await asyncio.create_subprocess_exec("git", "-C", repo, *args, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    output, errors = await process.communicate()
    if process.returncode:
        raise GitError(errors.decode(errors="replace").strip())
    return output


async def archive(release: Release) -> bytes:
    return await git(release.repo, "archive", "--format=tar.gz", f"--prefix={release.tag}/", release.tag)


async def changes(release: Release) -> list[str]:
    """The commits since the release before, each as its short id and subject."""
    earlier = await git(release.repo, "tag", "--list", "v*", "--merged", release.tag, "--no-contains", release.tag)
    since = [f"^refs/tags/{tag}" for tag in earlier.decode().split()]
    log = await git(release.repo, "log", "--no-merges", "--format=%h %s", release.tag, *since, "--")
    return log.decode(errors="replace").splitlines()


@activity.defn
async def find_commit(release: Release) -> str:
    if not re.fullmatch(r"\d+(?:\.\d+)*(?:-?[a-z]+\.?\d*)?", release.version):
        raise ApplicationError(
            f"{release.version!r} is no version. Write one like 1.2.0 or 1.2.0rc1.", non_retryable=True
        )
    if await _tagged(release.repo, release.tag):
        raise ApplicationError(f"{release.tag} exists already. Choose another version.", non_retryable=True)
    return (await git(release.repo, "rev-parse", "--verify", "HEAD")).decode().strip()


@activity.defn
async def create_tag(release: Release, commit: str) -> None:
    if await _tagged(release.repo, release.tag) != commit:
        await git(release.repo, "tag", "--no-sign", release.tag, commit)


async def untag(repo: str, tag: str, commit: str) -> None:
    """Git refuses if someone has since moved the tag."""
    if await _tagged(repo, tag):
        await git(repo, "update-ref", "-d", f"refs/tags/{tag}", commit)


async def was_tagged(repo: str, tag: str, commit: str) -> bool:
    return await _tagged(repo, tag) == commit


async def _tagged(repo: str, tag: str) -> str:
    return (await git(repo, "tag", "--list", "--format=%(objectname)", tag)).decode().strip()
