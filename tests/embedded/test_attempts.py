"""Which retries are stopped, and which are left alone."""

import asyncio
import time
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from tests.embedded.flows import Call, Each, One, Rolling, Together
from tests.support.waiting import eventually
from wallbreak.workflow import wall_of


def failing(host, error=lambda run: KeyError("currency"), until=None, name="charge", sync=False):
    def body(*args):
        if (run := host.ran()) == until:
            return "ok"
        raise error(run)

    async def body_async(*args):
        return body()

    return activity.defn(body if sync else body_async, name=name)


async def test_an_endless_retry_of_one_error_ends_in_a_wall_after_three_runs(host):
    async with host.worker(failing(host), plugins=[host.plugin(["charge"])]):
        handle = await host.start(One, Call("charge", backoff=0))
        with pytest.raises(WorkflowFailureError) as failed:
            await handle.result()
    hit = failed.value.cause.cause
    assert (host.runs["charge"], hit.type, hit.non_retryable, hit.cause.type) == (3, "WallHit", True, "KeyError")
    wall = wall_of(failed.value)
    assert (wall.assignment, wall.trigger) == (handle.companion, "repeated_error")
    assert [row.result for row in wall.table] == ["KeyError: 'currency'"] * 3
    assert "Solution table" in hit.message
    assert [stored.id for stored in host.operator.store.walls(handle.companion)] == [wall.id]


async def outcomes_of(host, calls):
    """Runs each call in a workflow of its own, all at once."""
    outcomes = await asyncio.gather(*(host.run(Each, [call]) for call in calls))
    return {call.name: (outcome, host.runs[call.name]) for call, (outcome,) in zip(calls, outcomes, strict=True)}


async def test_sync_and_local_activities_are_stopped_too(host):
    calls = [Call("sync"), Call("local", local=True), Call("sync_local", local=True)]
    async with host.worker(*(failing(host, name=call.name, sync="sync" in call.name) for call in calls)):
        assert await outcomes_of(host, calls) == {call.name: ("WallHit", 3) for call in calls}


async def test_an_activity_that_keeps_timing_out_is_stopped_unless_its_checkpoint_moves(host):
    def sleeping(name, seconds):
        async def sleep():
            host.ran()
            await asyncio.sleep(seconds)

        return activity.defn(sleep, name=name)

    @activity.defn(no_thread_cancel_exception=True)
    def blocks_locally():
        host.ran()
        time.sleep(3)

    @activity.defn
    async def resumes():
        host.ran()
        (done,) = activity.info().heartbeat_details or [{"rows": 0}]
        if done["rows"] < 300:
            activity.heartbeat({"rows": done["rows"] + 100})
            await asyncio.sleep(600)
        return done

    sleeps = {"hangs": 600, "hangs_locally": 600, "succeeds_too_late": 2.5, "misses_its_heartbeat": 2.5}
    stopped = [
        Call("hangs", timeout=2),
        Call("hangs_locally", timeout=2, local=True),
        Call("blocks_locally", timeout=2, local=True),
        Call("succeeds_too_late", timeout=2, backoff=1),
        Call("misses_its_heartbeat", heartbeat=2, backoff=1),
    ]
    async with host.worker(blocks_locally, resumes, *(sleeping(*row) for row in sleeps.items())):
        outcomes = await outcomes_of(host, [*stopped, Call("resumes", timeout=2)])
    assert outcomes.pop("resumes")[0] == {"rows": 300}
    # On a slow machine an attempt can time out before it has begun.
    assert {name: (outcome, runs <= 3) for name, (outcome, runs) in outcomes.items()} == {
        call.name: ("WallHit", True) for call in stopped
    }
    walls = [wall for it in host.operator.store.assignments() for wall in host.operator.store.walls(it.id)]
    assert [["timed out" in row.result for row in wall.table] for wall in walls] == [[True] * 3] * len(stopped)


async def test_heartbeat_details_reach_each_retry_untouched(host):
    seen = []

    @activity.defn
    async def charge():
        seen.append(list(activity.info().heartbeat_details))
        activity.heartbeat({"page": len(seen)})
        raise KeyError("currency")

    async with host.worker(charge):
        assert await host.run(Each, [Call("charge")]) == ["WallHit"]
    assert seen == [[], [{"page": 1}], [{"page": 2}]]


def wrapped_503(run):
    error = ApplicationError("the payment did not go through")
    error.__cause__ = RuntimeError("HTTP 503")
    return error


LEFT_ALONE = {
    "changing": lambda run: KeyError("abcdefgh"[run]),
    "unavailable": lambda run: RuntimeError("503 Service Unavailable"),
    "wrapped": wrapped_503,
    "reset": lambda run: ConnectionResetError(104, "Connection reset by peer"),
    "polling": lambda run: ApplicationError("no report", category=ApplicationErrorCategory.BENIGN),
    "delayed": lambda run: ApplicationError("busy", next_retry_delay=timedelta(milliseconds=50)),
}


async def test_errors_that_change_or_pass_by_themselves_keep_temporals_retries(host):
    async with host.worker(*(failing(host, error, until=5, name=name) for name, error in LEFT_ALONE.items())):
        assert await outcomes_of(host, [Call(name) for name in LEFT_ALONE]) == dict.fromkeys(LEFT_ALONE, ("ok", 5))


async def test_a_transient_failure_is_a_wall_once_its_allowance_has_run_out(host):
    plugin = host.plugin(policy={"allowance": 1})
    async with host.worker(failing(host, LEFT_ALONE["unavailable"]), plugins=[plugin]):
        with pytest.raises(WorkflowFailureError) as failed:
            await host.run(One, Call("charge", backoff=0.2))
    assert wall_of(failed.value).failure.waited > 1


async def test_activities_sent_together_count_as_one_try(host):
    @activity.defn
    async def resize(image: int):
        if activity.info().attempt < 3:
            raise ValueError("the cache is cold")
        return image

    async with host.worker(resize):
        assert await host.run(Together, [Call("resize", [image]) for image in range(6)]) == list(range(6))


async def test_a_fan_out_wider_than_the_window_is_stopped_without_asking_a_person(host):
    async with host.worker(failing(host)):
        handle = await host.start(Together, [Call("charge", [order], backoff=0.5) for order in range(50)])
        assert await handle.result() == ["WallHit"] * 50
        details = await host.operator.show(handle.companion)
    assert (len(details.walls), details.questions) == (1, ())
    assert host.runs["charge"] <= 3 * 50


async def test_a_workflow_may_repeat_a_call_that_works_unless_cycles_are_asked_for(host):
    @activity.defn
    async def send_report():
        return "sent"

    calls = [Call("send_report", local=True)] * 8
    async with host.worker(send_report):
        assert await host.run(Each, calls) == ["sent"] * 8
    async with host.worker(send_report, plugins=[host.plugin(policy={"triggers": {"cycle": {}}})]):
        assert await host.run(Each, calls) == ["sent"] * 3 + ["WallHit"] * 5


async def test_counts_hold_across_the_workflows_continue_as_new(host):
    async with host.worker(failing(host)):
        outcomes = await host.run(Rolling, [Call("charge", tries=1)] * 4, [])
    assert (outcomes, host.runs["charge"]) == (["KeyError", "KeyError", "WallHit", "WallHit"], 3)


async def test_counts_hold_when_calls_alternate_between_two_workers(host):
    other = f"{host.queue}-other"
    async with host.worker(failing(host)), host.worker(failing(host), task_queue=other):
        outcomes = await host.run(Each, [Call("charge", tries=1, queue=queue) for queue in ("", other, "", other)])
    assert (outcomes[:3], outcomes[3]) == (["KeyError", "KeyError", "WallHit"], "WallHit")


async def test_counts_hold_when_each_retry_lands_on_a_new_worker(host):
    async with host.worker():
        handle = await host.start(Each, [Call("charge", backoff=0.5)])
        for run in (1, 2, 3):
            taken = asyncio.Event()

            @activity.defn
            async def charge(taken=taken):
                host.ran()
                taken.set()
                await activity.wait_for_worker_shutdown()
                raise KeyError("currency")

            grace = {"graceful_shutdown_timeout": timedelta(seconds=60)}
            async with host.worker(charge, workflows=[], plugins=[host.plugin(serve=False)], **grace):
                await eventually(taken.is_set)
            assert host.runs["charge"] == run
        assert await handle.result() == ["WallHit"]


async def test_attempts_that_a_deploy_cuts_short_are_no_failures(host):
    @activity.defn
    async def export():
        if host.ran() < 4:
            await asyncio.sleep(600)
        return "ok"

    async with host.worker():
        handle = await host.start(Each, [Call("export")])
        for run in range(1, 5):
            async with host.worker(export, workflows=[], plugins=[host.plugin(serve=False)]):
                await eventually(lambda run=run: host.runs["export"] == run)
        assert await handle.result() == ["ok"]
