"""The notify workflow: one for each place that is told of questions. No assignment waits for it."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError

from wallbreak.protocol import notifications
from wallbreak.protocol.notifications import Delivered, Delivery, Outbox
from wallbreak.protocol.records import Records
from wallbreak.protocol.wording import notifications as wording
from wallbreak.workflows import background_retry, children, wire

_IDLE = 24 * 3600
"""It stays this long after its last question, to know one whose record is written again."""
_HISTORY = 1000
_SENDING = 60


@workflow.defn(name=wire.NOTIFY, sandboxed=False)
class NotifyWorkflow:
    @workflow.init
    def __init__(self, given: Any) -> None:
        self._outbox = Outbox.model_validate(given)
        self._outbox.predates = children.predated()
        self._heard_at = workflow.time()

    @workflow.run
    async def run(self, given: Any) -> None:
        outbox = self._outbox
        while outbox.waiting or workflow.time() < self._heard_at + _IDLE:
            if _outgrown():
                workflow.continue_as_new(wire.pack(outbox))
            if not outbox.waiting:
                await children.until(lambda: bool(outbox.waiting) or _outgrown(), self._heard_at + _IDLE)
            elif workflow.time() < outbox.due():
                await children.until(_outgrown, outbox.due())
            else:
                await self._deliver(outbox.delivery())

    @workflow.signal(name=wire.NEWS)
    def news(self, given: Any) -> None:
        post = wire.Post.model_validate(given)
        self._heard_at, self._outbox.window = workflow.time(), post.window
        for question in post.questions:
            self._outbox.take(question, workflow.time())

    async def _deliver(self, delivery: Delivery) -> None:
        outbox, notice = self._outbox, self._outbox.notice
        try:
            result = await wire.DELIVER(
                delivery, timeout=_SENDING, heartbeat_timeout=wire.HEARTBEAT, retry_policy=wire.ONCE
            )
        except ActivityError:
            result = Delivered(problem=wording.NO_ANSWER)
        now = workflow.time()
        outbox.settle(delivery, result, now)
        if result.problem and not notice:
            text = wording.undelivered(outbox.place, result.problem)
            outbox.notice = notifications.undelivered(delivery.questions[0], text, workflow.uuid4().hex[:8], now)
            await background_retry.save(Records(questions=(outbox.notice,)))
        elif notice and not (result.problem or result.moot):
            outbox.notice = None
            await background_retry.save(Records(questions=(notice.closed(now),)))


def _outgrown() -> bool:
    return children.outgrown(_HISTORY)
