"""The operator, who answers a question only after the webhook has got it. One that never arrives leaves work stuck."""

import asyncio
import re
from contextlib import suppress

from tests.chaos import checker
from tests.chaos.stage import APPROVABLE, QUESTION, insist
from wallbreak.errors import Refused, Unavailable
from wallbreak.protocol.questions import Decision, Topic

_NAMED = re.compile(r"^(?:Reminder: )?(\S+) (?:is stuck|needs a ruling|is halted|has a stalled)", re.MULTILINE)


async def attend(stage):
    seen, taken = 0, set()
    async with asyncio.TaskGroup() as tasks:
        while True:
            for delivery in stage.ledger.read("delivered")[seen:]:
                seen += 1
                for job in set(_NAMED.findall(delivery.text)):
                    tasks.create_task(_look(stage, job, delivery, taken))
            await asyncio.sleep(0.2)


async def _look(stage, job, delivery, taken):
    for question in await insist(_open_questions, stage.operator, job):
        asked = checker.Asked(question.id, job, question.topic, question.asked_at)
        if question.id not in taken and checker.announces(delivery, asked):
            taken.add(question.id)
            await (_rule if question.topic is Topic.RULING else _answer)(stage, question)


async def _open_questions(operator, job):
    if not (details := await operator.show(job)).live:
        raise Unavailable("The store alone may not have the question yet.")
    return [it for it in details.questions if it.closed_at is None and it.topic is not Topic.NOTICE]


async def _rule(stage, question):
    """Asks back, lets a reminder go by, and only then says yes. Any other command gets no answer."""
    if APPROVABLE not in question.text:
        return
    stage.ledger.write("asked", job := question.assignment, id=question.id)
    with suppress(Refused):
        await insist(stage.operator.answer, question.id, "What would that overwrite?")
    await asyncio.sleep(4)
    stage.ledger.write("approving", job, command=APPROVABLE)
    with suppress(Refused):  # An earlier try got through.
        await insist(stage.operator.answer, question.id, "Yes.")
    stage.ledger.write("approved", job)


async def _answer(stage, question):
    job, text = question.assignment, f"Use integer cents, as agreed in {question.id}."
    edited = any(made.job == job for made in stage.ledger.read("made"))
    decision = _decision(question, edited=edited, was_full=stage.cluster.disk.fills > 0)
    stage.ledger.write("asked", job, id=question.id)
    try:
        await insist(stage.operator.answer, question.id, text, decision)
    except Refused as refusal:
        if text not in str(refusal):  # Otherwise an earlier try got through.
            return
    if decision is Decision.GUIDE:
        stage.ledger.write("guided", job, id=question.id, text=text, awaited=QUESTION in question.text)


def _decision(question, *, edited, was_full):
    if question.topic is Topic.BREAK:
        return Decision.ROLLBACK if "(permanent)" in question.text else Decision.RESUME
    if question.topic is Topic.ROLLBACK and was_full and "can only be skipped" in question.text:
        return Decision.SKIP
    if question.topic is Topic.ROLLBACK:
        # Nothing can check what a killed attempt did, and nobody else works in its folder.
        return Decision.UNDO if edited or ":round" in question.about else Decision.RETRY
    return Decision.GUIDE
