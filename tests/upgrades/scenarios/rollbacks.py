"""The undo log, and rollbacks that succeed, stall and are taken up again."""

import asyncio

from tests.upgrades.stage import scenario
from wallbreak import Inverse
from wallbreak.protocol import messages as m
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.undo import MAX_ENTRIES, Fate, Undo
from wallbreak.workflows import wire

ROLL_BACK = m.RollBack(by="operator", reason="the wrong shop")


def _cancel(order, receipt=""):
    if order == "locked":
        raise PermissionError("the order is locked")


async def _happened(order):
    await asyncio.sleep(3 * (order == "slow"))
    return {"found": True, "missing": False, "slow": False}.get(order)


INVERSES = {"cancel": Inverse(_cancel, _happened)}


async def _over(job):
    await job.until(lambda state: state.last_rollback and not state.rollback)


@scenario
async def rollback_succeeds(stage):
    job = await stage.start("undone")
    job.effect("kept").say(m.Keep()).effect("first").effect("first").effect("void", Fate.VOID).settle("no", Fate.VOID)
    job.effect("found", Fate.UNKNOWN).effect("missing", Fate.UNKNOWN).say(m.Inverted(entry="no", fate=Fate.UNDONE))
    await _over(job.finish().say(ROLL_BACK, ROLL_BACK))
    await job.settle("missing", Fate.HAPPENED).until(lambda state: not any(entry.owed for entry in state.undo))


@scenario
async def rollback_stalls(stage):
    job = await stage.start("stalled", {"time_scale": 0.02, "idle_timeout": 1e6})
    job.effect("vague", Fate.UNKNOWN).effect("settled", Fate.UNKNOWN).effect("locked").say(ROLL_BACK)
    await job.question()
    await job.say(ROLL_BACK).answer(Decision.SKIP)
    await job.question()
    await job.settle("settled", Fate.VOID).answer(Decision.UNDO)
    await _over(job)


@scenario
async def calls_that_never_settle(stage):
    job = await stage.start("unsettled", {"recovery_timeout": 10, "time_scale": 0.4, "settle_timeout": 600})
    await job.effect("found", None).say(ROLL_BACK).answer(Decision.RETRY)
    await _over(job)
    await job.command("resume").effect("nobody", queue="no-worker").say(ROLL_BACK).question()

    lost = await stage.start("lost", {"settle_timeout": 1})
    await lost.effect("slow", None).say(ROLL_BACK).until(lambda state: state.rollback and state.rollback.running)
    await _over(lost.settle("slow", Fate.HAPPENED))


@scenario
async def full_undo_log(stage):
    undo = Undo(inverse="cancel")
    entry = {"summary": "an order", "undo": wire.pack(undo), "fate": "happened", "at": 0}
    log = [entry | {"id": str(number)} for number in range(MAX_ENTRIES)]
    job = await stage.hand_in(stage.brief("full-log", driven=True), undo=log)
    await job.effect("one-more").say(m.Launch(queue="gone", brief=job.brief)).sync()
    await job.say(m.Begin(round=1, undo=undo), m.Keep()).command("abort").sync()
