"""The release pipeline at the repository's root, end to end. Only its language model is scripted."""

import ast
import asyncio
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from temporalio.client import WorkflowFailureError

import wallbreak
from tests.support.waiting import eventually
from wallbreak import Decision, telemetry
from wallbreak import workflow as wb

pytest.importorskip("pydantic_ai")

import worker
from activities.release import Release
from workflows.release import ReleaseWorkflow

ROOT = Path(worker.__file__).parent


def git(repo, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", "-C", repo, *identity, *args], check=True, capture_output=True, text=True).stdout


def make_repository(repo):
    repo.mkdir()
    git(repo, "init")
    for subject in ("Add invoices", "Round half up", "Take euros"):
        (repo / "billing.py").write_text(f"# {subject}\n")
        git(repo, "add", ".")
        git(repo, "commit", "-m", subject)
    git(repo, "tag", "v1.0.0", "HEAD~2")


@pytest.fixture
def release(tmp_path):
    return Release(str(tmp_path / "repo"), "1.1.0", str(tmp_path / "site"))


@pytest.fixture
async def served(host, monkeypatch):
    host.export_settings(monkeypatch)
    monkeypatch.delenv("RELEASE_MODEL", raising=False)
    return worker.worker(host.client, host.queue)


def block_notes(release):
    Path(release.site).mkdir()
    (blocker := Path(release.site, "notes")).touch()
    return blocker


def published(release):
    return sorted(str(path.relative_to(release.site)) for path in Path(release.site).glob("*/**/*") if path.is_file())


async def asked(host, id):
    return await eventually(lambda: [it for it in host.operator.store.inbox() if it.assignment == id])


@pytest.mark.slow
def test_one_command_makes_a_release_on_the_local_server(machine, release):
    make_repository(Path(release.repo))
    documented, listing = (ROOT / "docs/pipeline.md").read_text().split("```")[1].splitlines()[1:]
    real = {"python": sys.executable, "worker.py": ROOT / "worker.py", "REPO": release.repo, "SITE": release.site}
    command = [real.get(word, word) for word in documented.split()]
    env = machine.env | {"WALLBREAK_EMBEDDING_MODEL": "none", "WALLBREAK_TIMEOUT": "30", "RELEASE_MODEL": ""}
    done = subprocess.run(command, cwd=machine.project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Released v1.1.0" in done.stdout
    assert "Traceback" not in done.stderr

    assert git(release.repo, "describe", "--tags") == "v1.1.0\n"
    with tarfile.open(Path(release.site, "packages/releases/v1.1.0.tar.gz")) as archive:
        assert archive.extractfile("v1.1.0/billing.py").read() == b"# Take euros\n"
    notes = Path(release.site, "notes/v1.1.0.md").read_text()
    assert [subject in notes for subject in ("Add invoices", "Round half up", "Take euros")] == [False, True, True]
    listed = {it["id"].endswith(".notes"): it for it in machine.json(*listing.split()[1:])}
    assert listed[True]["state"] == "done"
    assert [(wall["trigger"], wall["outcome"]) for wall in listed[False]["walls"]] == [("repeated_error", "resolved")]


@pytest.mark.slow
def test_without_a_version_it_serves_the_temporal_that_the_environment_names(machine, address, uid):
    env = machine.env | {
        "TEMPORAL_ADDRESS": address,
        "WALLBREAK_TASK_QUEUE": uid(),
        "WALLBREAK_EMBEDDING_MODEL": "none",
    }
    options = {"cwd": machine.project, "env": env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, ROOT / "worker.py"], **options) as process:
        try:
            assert address in process.stdout.readline()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert machine.resident.server.address() is None


@pytest.mark.slow
async def test_people_are_asked_at_each_wall_and_their_answers_get_the_release_out(host, served, release):
    blocker = block_notes(release)
    async with served:
        flow = await host.start(ReleaseWorkflow, release)
        (question,) = await asked(host, flow.companion)
        assert "No such file or directory" in question.text
        make_repository(Path(release.repo))
        await host.operator.answer(flow.companion, "I have cloned the repository.")

        await asked(host, f"{flow.companion}.notes")
        await asyncio.to_thread(blocker.unlink)
        await host.operator.answer(f"{flow.companion}.notes", "A file was in the way. I have removed it.")
        assert "Released v1.1.0" in await flow.result()
    assert published(release) == ["notes/v1.1.0.md", "packages/releases/v1.1.0.tar.gz"]


async def test_a_release_that_a_person_gives_up_is_rolled_back(host, served, release):
    make_repository(Path(release.repo))
    block_notes(release)
    async with served:
        flow = await host.start(ReleaseWorkflow, release)
        await asked(host, notes := f"{flow.companion}.notes")
        assert published(release) == ["packages/releases/v1.1.0.tar.gz"]
        await host.operator.answer(notes, "The site is being rebuilt.", Decision.ABORT)
        with pytest.raises(WorkflowFailureError) as failed:
            await flow.result()
    assert failed.value.cause.type == "ReleaseRolledBack"
    assert (published(release), git(release.repo, "tag")) == ([], "v1.0.0\n")


async def test_a_setting_names_the_model_and_a_version_must_be_new(host, served, release, monkeypatch):
    make_repository(Path(release.repo))
    monkeypatch.setenv("RELEASE_MODEL", "test")  # pydantic-ai's own, which calls every tool with made-up arguments.
    async with served:
        for version, cause in (("1.0.0", "exists already"), ("../1", "is no version")):
            with pytest.raises(WorkflowFailureError) as failed:
                await host.run(ReleaseWorkflow, Release(release.repo, version, release.site))
            assert cause in failed.value.cause.cause.message
        flow = await host.start(ReleaseWorkflow, release)
        notes = Path(release.site, "notes/v1.1.0.md")
        await eventually(notes.exists)
        assert await asyncio.to_thread(notes.read_text) == "a"
        await flow.cancel()


def test_it_uses_only_public_names():
    public = {"wallbreak": {*wallbreak.__all__, "workflow", "telemetry"}, "wb": set(wb.__all__)}
    public["telemetry"] = set(telemetry.__all__)
    public["wallbreak.integrations.pydantic_ai"] = public["wallbreak.integrations.temporal.pydantic_ai"] = {"Wallbreak"}
    used = set()
    for path in (ROOT / "worker.py", *ROOT.glob("workflows/*.py"), *ROOT.glob("activities/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("wallbreak"):
                used |= {(node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in public:
                used.add((node.value.id, node.attr))
    assert ("wallbreak", "WallbreakPlugin") in used
    assert {(module, name) for module, name in used if name not in public.get(module, ())} == set()
