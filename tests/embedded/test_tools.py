"""Tools as they are really written, and a model's loop beside the workflow's own calls."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import pytest
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from tests.embedded.flows import Call, Each, Remote
from tests.support.waiting import eventually, shown
from wallbreak import WallbreakPlugin
from wallbreak.detect.watch import Watch
from wallbreak.embedded import calls, loop_verbs
from wallbreak.errors import UsageError
from wallbreak.workflow import AgentLoop
from wallbreak.workflows import verbs

PLAN = {"why_failed": "ZZ is no state", "assumption": "that ZZ exists", "next_attempt": "ask about CA"}


@activity.defn(dynamic=True)
async def any_tool(args: Sequence[RawValue]) -> str:
    if activity.payload_converter().from_payload(args[0].payload, dict).get("state") == "ZZ":
        raise ValueError("unknown state")
    return "ok"


async def test_a_dynamic_activitys_arguments_tell_its_calls_apart(host):
    policy = {"triggers": {"cycle": {}, "no_new_information": {}}}
    async with host.worker(any_tool, plugins=[host.plugin(policy=policy)]):
        mails = [Call("send_email", [{"to": who}]) for who in ("ann", "bob", "cy", "di", "ed", "flo")]
        assert await host.run(Each, mails) == ["ok"] * 6
        wrong, right = (Call("weather", [{"state": state}]) for state in ("ZZ", "CA"))
        assert await host.run(Each, [wrong, right]) == ["WallHit", "ok"]


@dataclass
class Request:
    name: str
    args: str


async def test_a_dispatcher_counts_as_the_tools_that_it_runs_and_some_can_be_excluded(host):
    @activity.defn
    async def run_tool(name: str, args: dict):
        raise PermissionError("403 Forbidden")

    @activity.defn
    async def run_request(request: Request):
        raise PermissionError("403 Forbidden")

    dispatchers = {run_tool: ("name", "args"), "run_request": lambda request: (request.name, request.args)}
    async with host.worker(run_tool, run_request, plugins=[host.plugin((), dispatchers=dispatchers, exclude="poll_*")]):
        flows = [
            await host.start(Each, [call])
            for call in (
                Call("run_tool", ["deploy", {"target": "moon"}]),
                Call("run_request", [{"name": "deploy", "args": '{"target": "moon"}'}]),
                Call("run_tool", ["poll_job", {}], tries=4),
            )
        ]
        assert [await flow.result() for flow in flows] == [["WallHit"], ["WallHit"], ["PermissionError"]]
        first, second = [(await host.operator.show(flow.companion)).walls[0].failure for flow in flows[:2]]
    assert (first.tool, first.call) == ("deploy", second.call)
    with pytest.raises(UsageError, match="two names or a function"):
        WallbreakPlugin(dispatchers={"run_tool": "name"})


@dataclass
class Outcome:
    success: bool
    error: str | None


async def test_an_error_that_is_returned_counts_and_is_still_delivered(host):
    @activity.defn
    async def weather(city: str):
        return Outcome(city != "ZZ", "unknown city ZZ" if city == "ZZ" else None)

    async with host.worker(weather):
        bad, good = {"success": False, "error": "unknown city ZZ"}, {"success": True, "error": None}
        assert await host.run(Each, [Call("weather", ["ZZ"])] * 4) == [bad, bad, bad, "WallHit"]
        assert await host.run(Each, [Call("weather", ["Oslo"])] * 4) == [good] * 4


async def test_a_models_wall_stops_neither_another_loop_nor_the_workflows_own_calls(host):
    wrong, right = (Call("weather", [{"state": state}]) for state in ("ZZ", "CA"))
    async with host.worker(any_tool):
        flow = await host.start(Remote)
        assert "Wallbreak wall (repeated_error)" in await flow.execute_update("use", args=["first", wrong])
        assert await flow.execute_update("use", args=["second", right]) == "ok"
        assert await flow.execute_update("call", right) == "ok"
        assert "did not run" in await flow.execute_update("use", args=["first", wrong])
        assert "gate is open" in await flow.execute_update("use", args=["first", Call("stuck", [PLAN])])
        assert "nothing has changed" in await flow.execute_update("use", args=["first", wrong])
        assert await flow.execute_update("use", args=["first", right]) == "ok"
        assert "CA" in await eventually(lambda: recalled(flow))
        details = await shown(host.operator, flow.companion, lambda it: it.steps >= 6)  # Healthy steps come late.
    assert (details.steps, [(wall.agent, wall.outcome) for wall in details.walls]) == (6, [("agent", "resolved")])


async def test_a_named_error_reaches_the_model_at_once_and_a_policy_lets_it_give_up(host):
    @activity.defn
    async def refund(order: dict):
        host.ran()
        raise ApplicationError("amount must be integer cents", type="BadAmount")

    plugin = host.plugin((), permanent=["BadAmount"], policy={"triggers": {"partial_stop": "notice"}})
    async with host.worker(refund, plugins=[plugin]):
        flow = await host.start(Remote)
        assert "integer cents" in await flow.execute_update("use", args=["a", Call("refund", [{"amount": 1.5}])])
        sorry = "Sorry, I can't refund this order. Please contact support."
        assert await flow.execute_update("answer", args=["a", sorry]) == ""
        (notice,) = await eventually(host.operator.store.inbox)
    assert (host.runs["refund"], notice.topic, "integer cents" in notice.text) == (3, "notice", True)
    with pytest.raises(UsageError, match="takes a list"):
        host.worker(refund, plugins=[host.plugin(permanent="BadAmount")])


async def recalled(flow):
    told = await flow.execute_update("use", args=["first", Call("recall", [{"text": "ValueError: unknown state"}])])
    return told if "Lessons" in told else ""


async def test_a_model_that_repeats_a_success_meets_a_wall_and_then_a_person_without_any_polling(host):
    call = Call("send_email", [{"to": "ann"}])
    async with host.worker(any_tool):
        flow = await host.start(Remote)
        told = []

        async def insist():
            while "answered" not in "".join(told):
                told.append(await flow.execute_update("use", args=["model", call]))

        insisting = asyncio.create_task(insist())
        await eventually(host.operator.store.inbox)
        await eventually(lambda: is_asleep(flow))
        before = (await flow.describe()).history_length
        await asyncio.sleep(2)
        assert (await flow.describe()).history_length == before
        await host.operator.answer(flow.companion, "Write to Bob instead.")
        await insisting
    assert "Wallbreak wall (cycle)" in "".join(told)
    assert "Write to Bob instead." in told[-1]
    assert not any(it.HasField("timer_started_event_attributes") for it in (await flow.fetch_history()).events)


async def is_asleep(flow):
    run = (await flow.describe()).raw_description
    return not (run.pending_activities or run.HasField("pending_workflow_task"))


def test_the_tools_have_the_shapes_that_openais_apis_take():
    openai = pytest.importorskip("openai")
    shapes = {
        "openai": openai.types.responses.FunctionTool,
        "openai-chat": openai.types.chat.ChatCompletionFunctionTool,
    }
    for api, shape in shapes.items():
        tools = AgentLoop(recall="lessons").tools(api)
        assert [shape.model_validate(tool).model_dump(exclude_unset=True) for tool in tools] == tools
        assert [tool.get("function", tool)["name"] for tool in tools] == ["stuck", "lessons"]


async def test_a_loop_goes_on_when_its_companion_cannot_be_made(host, tmp_path, caplog):
    (prior := tmp_path / "spec.md").write_text("Ask about real states.")
    async with host.worker(any_tool, plugins=[host.plugin(priors=[prior])]):
        prior.unlink()
        flow = await host.start(Remote)
        assert await flow.execute_update("use", args=["a", Call("weather", [{"state": "CA"}], tries=1)]) == "ok"
    assert "spec.md" in caplog.text


def broken(*args, **options):
    raise IndexError("a fault of Wallbreak's own")


@pytest.mark.parametrize("stage", ["reading a call", "judging a step", "moving"])
async def test_a_fault_of_wallbreaks_own_fails_nothing_and_reaches_the_operator(host, monkeypatch, stage):
    if stage == "reading a call":
        monkeypatch.setattr(calls.Dispatchers, "call", broken)
    elif stage == "judging a step":
        monkeypatch.setattr(Watch, "digest", broken)
    else:
        for verb in (verbs.REPORT, verbs.STOP):
            monkeypatch.setitem(loop_verbs.ALL, verb, broken)
    call = Call("weather", [{"state": "CA"}], tries=1)
    async with host.worker(any_tool):
        flow = await host.start(Remote)
        assert [await flow.execute_update("call", call), await flow.execute_update("use", args=["a", call])] == [
            "ok"
        ] * 2
        assert await flow.execute_update("answer", args=["a", "It is sunny."]) == ""
        details = await shown(host.operator, flow.companion, lambda it: it.faults)
    assert "IndexError" in details.faults[0].cause
    assert details.walls == ()
