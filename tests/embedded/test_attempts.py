"""Which retries are stopped, and which are left alone."""

import asyncio
import functools
import threading
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from tests.embedded.flows import Call, Each, One, Rolling, Together
from tests.support.waiting import eventually
from wallbreak.embedded.attempts import ActivityAttempt
from wallbreak.workflow import wall_of


def failing(host, error=lambda run: KeyError("currency"), until=None, name="charge", sync=False):
    def body(*args):
        if (run := host.ran()) == until:
            return "ok"
        raise error(run)

    async def body_async(*args):
        return body()

    return activity.defn(body if sync else body_async, name=name)


@pytest.mark.smoke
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


async def test_an_activity_that_keeps_timing_out_is_stopped_once_its_allowance_has_run_out(host):
    over = threading.Event()

    async def hang():
        await asyncio.Future()

    def block():
        over.wait()

    async def succeed_too_late():
        info = activity.info()

        async def given_up():
            run = await host.client.get_workflow_handle(info.workflow_id).describe()
            return not any(it.attempt == info.attempt for it in run.raw_description.pending_activities)

        await eventually(given_up)

    def named(name, body):
        return activity.defn(functools.wraps(body)(functools.partial(body)), name=name, no_thread_cancel_exception=True)

    bodies = {"hangs": hang, "hangs_here": hang, "blocks_here": block, "late": succeed_too_late, "silent": hang}
    calls = [Call(name, timeout=1, local="here" in name) for name in bodies if name != "silent"]
    calls.append(Call("silent", heartbeat=1))
    async with host.worker(*(named(*pair) for pair in bodies.items()), plugins=[host.plugin(policy={"allowance": 0})]):
        try:
            flows = [await host.start(Each, [call]) for call in calls]
            assert [await flow.result() for flow in flows] == [["WallHit"]] * len(calls)
            for flow in flows:
                (wall,) = (await host.operator.show(flow.companion)).walls
                assert all("timed out" in row.result for row in wall.table)
        finally:
            over.set()


async def test_time_outs_are_left_alone_within_the_allowance_and_a_checkpoint_that_moves_starts_it_again(host):
    checkpoints = set()

    @activity.defn
    async def export():
        attempt = ActivityAttempt(activity.info(), "export", {}, None)
        attempt.heartbeat([{"rows": 100 * host.ran()}])
        checkpoints.add(attempt.timeout_text())
        if host.runs["export"] < 4:
            await asyncio.Future()
        return "ok"

    async with host.worker(export):
        assert await host.run(One, Call("export", timeout=1)) == "ok"
    assert len(checkpoints) == host.runs["export"]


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
    assert host.runs["charge"] <= 4 * 50


async def test_a_workflow_may_repeat_a_call_that_works_unless_cycles_are_asked_for(host):
    @activity.defn
    async def send_report():
        return "sent"

    calls = [Call("send_report", local=True)] * 8
    async with host.worker(send_report):
        assert await host.run(Each, calls) == ["sent"] * 8
    async with host.worker(send_report, plugins=[host.plugin(policy={"triggers": {"cycle": {}}})]):
        assert await host.run(Each, calls) == ["sent"] * 3 + ["WallHit"] * 5


async def test_counts_hold_across_continue_as_new_and_each_new_run_gets_one_try(host):
    async with host.worker(failing(host)):
        outcomes = await host.run(Rolling, [Call("charge", tries=1)] * 4, [])
    assert (outcomes, host.runs["charge"]) == (["KeyError", "KeyError", "WallHit", "WallHit"], 4)


async def test_an_error_that_is_final_anyway_keeps_its_type(host):
    async with host.worker(failing(host)):
        assert await host.run(Each, [Call("charge", [order], tries=1) for order in range(5)]) == ["KeyError"] * 5


async def test_the_strict_profile_refuses_every_activity_at_a_wall(host):
    refund = failing(host, until=1, name="refund")
    async with host.worker(failing(host), refund, plugins=[host.plugin(policy={"profile": "strict"})]):
        assert await host.run(Each, [Call("charge"), Call("refund")]) == ["WallHit", "WallHit"]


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
