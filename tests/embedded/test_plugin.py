"""The plugin among a user's other settings."""

import asyncio
import dataclasses
from pathlib import Path

import pytest
from cryptography.fernet import Fernet
from pydantic import BaseModel
from temporalio import activity, worker
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DefaultFailureConverterWithEncodedAttributes, PayloadCodec
from temporalio.plugin import SimplePlugin
from temporalio.testing import ActivityEnvironment

from tests.embedded import flows
from tests.embedded.conftest import pending
from tests.embedded.flows import Call, Each, One, Remote
from tests.support.waiting import eventually, shown
from wallbreak import Operator, WallbreakPlugin, current_assignment
from wallbreak.embedded import companions
from wallbreak.embedded.selection import Selection
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.worker import workers
from wallbreak.workflow import PAUSED, wall_of
from wallbreak.workflows import wire


@activity.defn
async def double(number: int):
    return 2 * number


@activity.defn
async def charge():
    raise KeyError(f"currency of {activity.info().workflow_id}")


HEALTHY = [Call("double", [1]), Call("double", [2], local=True), Call("double", [3])]
FAILING = [Call("charge", tries=4)]


def with_config(client, **changes):
    return Client(**client.config() | changes)


@pytest.mark.parametrize(
    ("supervise", "selected"),
    [
        ("charge", {"charge"}),
        (["pay_*", charge], {"pay_out", "charge"}),
        (lambda info: info.activity_type.endswith("e"), {"charge", "double"}),
        ("*", {"charge", "double", "pay_out"}),
        ((), set()),
    ],
)
def test_activities_are_selected_by_name_pattern_function_or_predicate(supervise, selected):
    info, selection = ActivityEnvironment.default_info(), Selection(supervise)
    names = ("charge", "double", "pay_out", "wallbreak.verb.stuck")
    assert {name for name in names if dataclasses.replace(info, activity_type=name) in selection} == selected
    assert dataclasses.replace(info, activity_type="charge", workflow_type=None) not in selection


async def test_bad_arguments_are_refused_before_the_worker_runs(host):
    with pytest.raises(UsageError, match="not 7"):
        WallbreakPlugin([7])
    for options, cause in [({"policy": {"mode": "gentle"}}, "mode"), ({"priors": ["absent.md"]}, "absent.md")]:
        with pytest.raises(UsageError, match=cause):
            host.worker(double, plugins=[host.plugin(**options)])
    with pytest.raises(UsageError, match="only in an activity"):
        await current_assignment()


async def test_a_plugin_that_cannot_start_fails_the_worker_instead_of_hanging_it(host):
    settings = host.settings.but(inverses={"refund": "absent_module:refund"})
    with pytest.raises(UsageError, match="absent_module"):
        async with host.worker(double, plugins=[host.plugin(settings=settings)]):
            await asyncio.Future()


async def test_what_is_not_selected_is_not_touched_and_a_name_that_fits_nothing_is_pointed_out(host, caplog):
    async with host.worker(charge, plugins=[host.plugin(["chrage"])]):
        assert await host.run(Each, FAILING) == ["KeyError"]
    assert host.operator.store.assignments() == []
    assert "supervise=chrage" in caplog.text


async def test_histories_are_the_same_and_replay_with_or_without_the_plugin(host):
    histories = []
    for plugins in ([], [host.plugin()]):
        async with host.worker(double, charge, plugins=plugins):
            for calls in (HEALTHY, FAILING):
                handle = await host.start(Each, calls)
                await handle.result()
                histories.append(await handle.fetch_history())
            if plugins:
                ours = await host.client.get_workflow_handle(wire.workflow_id(handle.companion)).fetch_history()
    plain, _, supervised, _ = ([event.event_type for event in it.events] for it in histories)
    assert supervised == plain
    assert "WallHit" in histories[3].to_json()
    for plugins in ([], [host.plugin()]):
        replayer = worker.Replayer(workflows=flows.ALL, plugins=plugins)
        for history in histories:
            await replayer.replay_workflow(history)
    await replayer.replay_workflow(ours)


async def test_a_running_workflow_goes_on_when_the_plugin_is_added_and_when_it_is_removed(host):
    flow = await host.start(Remote)
    for number, plugins in enumerate(([], [host.plugin()], [])):
        async with host.worker(double, plugins=plugins, max_cached_workflows=0):
            assert await flow.execute_update("call", Call("double", [number])) == 2 * number


@pytest.mark.filterwarnings("ignore:The same plugin type")
@pytest.mark.parametrize("where", ["client", "both", "split"])
async def test_the_plugin_works_on_the_client_or_on_both_and_counts_once(host, where):
    plugin = host.plugin(["charge"])
    on_worker = {"client": [], "both": [plugin], "split": [WallbreakPlugin("double")]}[where]
    async with host.worker(charge, double, client=with_config(host.client, plugins=[plugin]), plugins=on_worker):
        handle = await host.start(Each, [Call("double", [1]), Call("charge")])
        assert await handle.result() == [2, "WallHit"]
        assert (await host.operator.show(handle.companion)).steps == 3 + (where == "split")


async def test_a_worker_without_activities_takes_none_unless_a_later_plugin_gives_it_some(host):
    async with host.worker():
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["the verbs work here", "note"])
        async with host.worker(double, workflows=[], plugins=[]):
            calls = [Call("double", [number], tries=1) for number in range(10)]
            assert await host.run(Each, calls) == list(range(0, 20, 2))
    async with host.worker(plugins=[host.plugin(), SimplePlugin("tools", activities=[double])]):
        assert await host.run(One, Call("double", [4])) == 8


class Encrypting(PayloadCodec):
    def __init__(self):
        self._cipher = Fernet(Fernet.generate_key())

    async def encode(self, payloads):
        sealed = (self._cipher.encrypt(payload.SerializeToString()) for payload in payloads)
        return [Payload(metadata={"encoding": b"binary/encrypted"}, data=data) for data in sealed]

    async def decode(self, payloads):
        return [Payload.FromString(self._cipher.decrypt(payload.data)) for payload in payloads]


class Order(BaseModel):
    customer: Path
    password: str


async def test_the_users_converter_codec_and_interceptors_are_kept(host):
    seen = []

    class Watching(worker.Interceptor):
        def intercept_activity(self, next):
            class Inbound(worker.ActivityInboundInterceptor):
                async def execute_activity(self, input):
                    seen.append(input.args[0])
                    return await super().execute_activity(input)

            return Inbound(next)

    @activity.defn(name="charge")
    async def charge_order(order: Order):
        raise KeyError(f"currency of {order.customer.name}")

    converter = dataclasses.replace(
        pydantic_data_converter,
        payload_codec=Encrypting(),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )
    client = with_config(host.client, data_converter=converter)
    operator = Operator(client=client, settings=host.settings)
    async with host.worker(charge_order, client=client, interceptors=[Watching()]):
        order = {"customer": "eu/zanzibar", "password": "hunter2hunter2"}
        handle = await host.start(One, Call("charge", [order]), client=client)
        with pytest.raises(WorkflowFailureError) as failed:
            await handle.result()
        details = await shown(operator, handle.companion, lambda it: it.state == "failed")
        with pytest.raises(WallbreakError, match="data_converter"):
            await host.operator.state(handle.companion)
    operator.store.close()
    assert seen == [Order(**order)] * 3
    assert "zanzibar" in wall_of(failed.value).evidence
    assert "hunter2" not in repr(details)
    for id in (handle.id, wire.workflow_id(handle.companion), wire.workflow_id(details.walls[0].id)):
        assert "zanzibar" not in str((await client.get_workflow_handle(id).fetch_history()).events)


async def test_with_wallbreaks_worker_gone_activities_run_and_their_steps_arrive_later(host):
    settings = host.settings.but(timeout=1)
    async with host.worker(double, charge, plugins=[host.plugin(serve=False, settings=settings)]):
        handle = await host.start(Each, HEALTHY + FAILING)
        assert await handle.result() == [2, 4, 6, "KeyError"]
    async with host.worker():
        await eventually(lambda: host.operator.store.assignment(handle.companion))
        details = await shown(host.operator, handle.companion, lambda it: it.steps == 7)
    assert details.walls == ()


async def test_fail_closed_holds_activities_back_while_wallbreaks_worker_is_gone(host):
    plugin = host.plugin(serve=False, settings=host.settings.but(timeout=0.5), policy={"fail_closed": True})
    async with host.worker(double, plugins=[plugin]):
        flow = await host.start(Each, [Call("double", [1], tries=1)])
        assert (await eventually(lambda: pending(flow, 2)))[0].last_failure.application_failure_info.type == PAUSED
        async with workers.serving(host.operator.connection, {}):
            assert await flow.result() == [2]


async def test_a_predicate_that_raises_does_not_fail_the_activity(host, caplog):
    async with host.worker(double, plugins=[host.plugin(lambda info: 1 / 0)]):
        assert await host.run(One, Call("double", [1], tries=1)) == 2
    assert "ZeroDivisionError" in caplog.text


async def test_a_companion_that_was_let_go_for_being_idle_keeps_its_counts(host, monkeypatch):
    monkeypatch.setattr(companions, "IDLE", 0.1)
    async with host.worker(charge) as running:
        kept = running.config(active_config=True)["interceptors"][-1].companions
        flow = await host.start(Remote)
        for expected in ("KeyError", "KeyError", "WallHit"):
            assert await flow.execute_update("call", Call("charge", tries=1)) == expected
            await eventually(lambda: not kept.pool)
