"""What the client does when its own code, its disk or its line to Temporal fails."""

import asyncio
import errno
import resource
import signal
from contextlib import contextmanager

import pytest
from temporalio.client import Client

from tests.support.agents import EDIT, GREEN, RED, TABLE, TEST, do, escalate, hit_wall
from wallbreak import Assignment, AsyncAssignment, Change, Settings, Unavailable, Undo
from wallbreak.edge import model_tools
from wallbreak.protocol.gate import Reason
from wallbreak.workflows import wire

PUSH = ("bash", {"command": "git push --force"})


def break_(monkeypatch, *names):
    def broken(*_, **__):
        raise IndexError("password=hunter2hunter2 is out of range")

    for name in names:
        monkeypatch.setattr(f"wallbreak.{name}", broken)


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("detect.watch.Watch.__init__", "judging a call"),
        ("edge.raw.bounded", "judging a step"),
        ("detect.steps.own_calls.usurps", "judging a call"),
        ("detect.watch.Watch.changed", "judging a tree's changes"),
        ("detect.watch.Watch.message", "reading a person's message"),
        ("edge.recorded.lessons", "recalling lessons"),
        ("edge.client.run_in_shell", "running the done checks"),
        ("detect.watch.Watch.asks", "judging a stop"),
        ("edge.judge.journal_entry", "writing to the journal"),
    ],
)
async def test_no_verb_raises_for_a_fault_and_healthy_work_ends_done(name, stage, live, monkeypatch, caplog):
    break_(monkeypatch, name)
    async with live.assignment("Fix the rounding", done=["true"]) as job:
        await job.hear("Use Decimal.")
        await job.recall("rounding")
        await job.note("Prices are in cents.")
        assert await do(job, EDIT)
        assert await job.changed([Change(path="billing.py", before="round(x)", after="quantize(x)")])
        assert await do(job, TEST, GREEN)
        assert await job.finish("The rounding is fixed.")
    details = await live.operator.show(job.id)
    assert (details.state, details.walls, stage in [it.stage for it in details.faults]) == ("done", (), True)
    assert "hunter2" not in repr(details) + caplog.text


@pytest.mark.parametrize("name", ["detect.walls.table.objection", "detect.walls.evidence.weigh"])
async def test_a_fault_at_a_wall_does_not_keep_the_agent_there(name, live, monkeypatch):
    async with live.assignment("Fix the rounding") as job:
        await hit_wall(job)
        break_(monkeypatch, name)
        assert await job.stuck(**TABLE)
        await do(job, EDIT)
        await do(job, TEST, GREEN)
        assert await job.finish("The rounding is fixed.")
    details = await live.operator.show(job.id)
    assert (details.state, details.postmortems, len(details.faults)) == ("done", (), 1)


async def test_a_fault_neither_opens_a_held_gate_nor_loses_an_inverse(live, monkeypatch):
    async with live.assignment("Book it") as job:
        break_(monkeypatch, "detect.watch.Watch.preview", "detect.watch.Watch.digest")
        async with job.undoable("book", {}, Undo(inverse="cancel")):
            pass
        await job.stuck(need_person=True, problem="no seat", question="which flight")
        assert (await job.check(*PUSH)).reason is Reason.WAITING
    assert [entry.fate for entry in (await live.operator.show(job.id)).undo] == ["happened"]


SECRET = "password=hunter2hunter2"
REDACTION = "detect.redact._HINTS.rows_in"


async def history(live, id):
    events = (await live.client.get_workflow_handle(wire.workflow_id(id)).fetch_history()).events
    return b"".join(event.SerializeToString() for event in events)


@pytest.mark.parametrize("blocking", [False, True])
async def test_work_starts_and_runs_its_checks_when_redaction_fails(blocking, live, monkeypatch, tmp_path, caplog):
    break_(monkeypatch, REDACTION)
    terms = {"id": f"unredacted-{blocking}", "done": [f"touch one # {SECRET}", "touch two"], "folder": tmp_path}

    def work():
        with Assignment(f"Log in with {SECRET}", settings=live.settings, client=live.client, **terms) as job:
            return job.finish("Logged in.")

    if blocking:
        assert await asyncio.to_thread(work)
    else:
        async with live.assignment(f"Log in with {SECRET}", **terms) as job:
            async with job.subagent(SECRET) as one, job.subagent("two") as two:
                assert len({job.agent, one.agent, two.agent}) == 3
            assert await job.finish("Logged in.")
    details = await live.operator.show(terms["id"])
    assert (details.state, "redacting a text" in [it.stage for it in details.faults]) == ("done", True)
    assert ((tmp_path / "one").exists(), (tmp_path / "two").exists()) == (True, True)
    assert b"hunter2" not in await history(live, terms["id"]) + caplog.text.encode()


async def test_a_delegation_and_a_break_go_through_when_redaction_fails(live, monkeypatch):
    async with live.assignment("Ship it") as job:
        break_(monkeypatch, REDACTION)
        taken, left = [await job.delegate(f"Log in with {SECRET}", done=[f"false # {SECRET}"]) for _ in range(2)]
        async with live.assignment(id=taken) as one, live.assignment(id=left) as other:
            await one.accept()
            assert await one.finish("Logged in.")
            await other.decline(f"{SECRET} is wrong")
        await job.announce("catastrophic", f"{SECRET} has leaked")
        assert await job.wait() == "ejected"
    assert "redacting a text" in [it.stage for it in (await live.operator.show(job.id)).faults]
    assert "running the done checks" in [it.stage for it in (await live.operator.show(taken)).faults]
    assert b"hunter2" not in b"".join([await history(live, id) for id in (job.id, taken, left)])


@pytest.fixture
async def cut_off(live, address):
    """Makes clients of the same home that reach no assignment, as after a reboot during an outage."""
    settings = live.settings.but(timeout=0.2, task_queue="unserved")
    client = await Client.connect(address, namespace="no-such-namespace")
    return lambda id, **terms: AsyncAssignment(id=id, settings=settings, client=client, **terms)


@pytest.mark.smoke
async def test_an_ejection_holds_for_a_client_that_starts_in_an_outage_until_it_is_lifted(live, cut_off):
    async with live.assignment("Ship it") as job:
        await live.operator.eject(job.id)
    async with cut_off(job.id, agent="never seen") as later:
        assert (await later.check(*PUSH)).reason is Reason.HALTED
        await live.operator.resume(job.id)
    async with cut_off(job.id) as later:
        assert await later.check(*PUSH)
    assert not list(live.settings.home.glob("holds/*"))


async def test_an_awaited_answer_holds_parallel_calls_of_its_own_agent_only(live, cut_off):
    async with live.assignment("Ship it") as job:
        await escalate(job)
    unopened = cut_off(job.id)
    assert unopened.unasked().reason is Reason.WAITING
    async with unopened as later, cut_off(job.id, agent="helper") as helper:
        verdicts = await asyncio.gather(later.check(*PUSH), later.check(*PUSH), helper.check(*EDIT))
    assert [verdict.allowed for verdict in verdicts] == [False, False, True]


async def test_fail_closed_holds_for_a_client_that_joins_in_an_outage(live, cut_off):
    async with live.assignment("Ship it", policy={"fail_closed": True}) as job, cut_off(job.id) as later:
        assert (await later.check(*EDIT)).allowed is False


async def test_sub_agents_that_ask_at_once_are_not_made_to_wait_for_the_sdks_retry(live, monkeypatch):
    """Temporal turns away all but one of the queries that meet a workflow's task. Each is asked again by the edge."""
    async with live.assignment("Ship it") as job:
        helpers = [job.subagent(f"helper {number}") for number in range(4)]
        await asyncio.gather(*(helper.open() for helper in helpers))
        service, tries = live.client.workflow_service, []
        query = service.query_workflow

        async def watched(request, retry=False, **options):
            tries.append(retry)
            return await query(request, retry, **options)

        monkeypatch.setattr(service, "query_workflow", watched)
        asked = 0
        async with asyncio.timeout(120):
            while len(tries) <= asked:  # Until the server has turned one away.
                await asyncio.gather(job.note("busy"), *(helper.refresh() for helper in helpers))
                asked += len(helpers)
        assert not any(tries)
        await asyncio.gather(*(helper.close() for helper in helpers))


@contextmanager
def full_disk(room):
    """No file of this process can grow past that many bytes."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("room", [0, 3000], ids=["no room for the file", "it fills within a line"])
async def test_a_full_disk_is_said_and_loses_nothing_once_it_has_room(room, address, tmp_path, caplog):
    client = await Client.connect(address, namespace="no-such-namespace")
    settings = Settings(home=tmp_path, timeout=0.2)
    job = AsyncAssignment("Read the logs", settings=settings, client=client)
    with full_disk(room):
        await job.open()
        told = [(await job.report("read", {"page": page}, f"page {page}")).message for page in range(20)]
        with pytest.raises(Unavailable, match="cannot be spooled"):
            await job.keep()
    assert sum("cannot write to its disk" in text for text in told) == 1
    await job.close()
    (spool,) = tmp_path.glob("spool/*/*")
    assert all(f'"outcome":"page {page}"' in spool.read_text() for page in range(20))
    assert "are lost" not in caplog.text


async def test_a_write_whose_result_cannot_be_copied_stands_and_is_undone(live, tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (notes := tmp_path / "notes.txt").write_text("first")
    async with live.assignment("Take notes") as job:
        with monkeypatch.context() as disk:
            async with job.writing(notes):
                notes.write_text("second")
                disk.setattr("wallbreak.snapshots.files.write_file", no_room)
        await job.announce("permanent", "the notes are wrong")
        assert await job.wait() == "failed"
    assert notes.read_text() == "first"


async def test_steps_that_the_disk_never_took_are_reported_as_lost(address, tmp_path, caplog):
    (tmp_path / "spool").touch()
    client = await Client.connect(address, namespace="no-such-namespace")
    async with AsyncAssignment("Fix it", settings=Settings(home=tmp_path, timeout=0.2), client=client) as job:
        assert "cannot write to its disk" in (await job.report(*TEST, RED, exit_code=1)).message
        answer = await model_tools.use(job, model_tools.TOOLS["note"], {"text": "half done"})
        assert "cannot write to its disk" in answer.text
    assert "messages are lost" in caplog.text


def test_the_agents_command_fails_aloud_when_it_reaches_nothing(machine, address):
    nowhere = {"TEMPORAL_ADDRESS": address, "TEMPORAL_NAMESPACE": "no-such-namespace"}
    done = machine.run("stuck", "--id", "job", "--agent", "helper", "--why", "no idea", env=nowhere)
    assert (done.returncode != 0, "nothing was sent" in " ".join(done.stderr.split())) == (True, True), done
