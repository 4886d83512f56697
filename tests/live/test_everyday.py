"""Real conversations through the Python client. Whether its verdicts are right is measured in benchmarks/detection."""

import os

import pytest

from wallbreak.transcripts import formats, sources

EVERY = int(os.environ.get("WALLBREAK_TEST_EVERY", "25"))
"""Set it to 1 to replay them all."""


async def replay(job, run):
    """Every call is reported, even one that was refused, because in the conversation it ran."""

    async def stop(text, user):
        if user:
            await job.hear(user)
        await job.finish(text)

    for number, step in enumerate([*run.steps, None], run.first):
        for earlier in run.stops:
            if earlier.step == number:
                await stop(earlier.text, earlier.user)
        if step:
            if step.user:
                await job.hear(step.user)
            turn = {"turn": step.turn, "text": step.text}
            await job.check(step.tool, step.args, **turn)
            await job.report(
                step.tool, step.args, step.result, is_error=step.is_error, exit_code=step.exit_code, **turn
            )
    if run.final is not None:
        await stop(run.final, run.user)


@pytest.mark.timeout(0)
async def test_real_conversations_meet_no_fault(live, data):
    replayed = 0
    for source in sources.find(sorted((data / "everyday").glob("*/*.jsonl.gz"))[::EVERY]):
        for run in formats.read(source, lambda problem: None):
            async with live.assignment(run.task.strip()[:2000] or "Go on.", folder=live.settings.home) as job:
                await replay(job, run)
            details = await live.operator.show(job.id)
            assert (details.faults, details.steps) == ((), len(run.steps)), source
            replayed += details.steps
    assert replayed > 100
