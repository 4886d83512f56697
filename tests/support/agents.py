"""Scripted moves of an agent, for the async client."""

TEST = ("bash", {"command": "python -m pytest -q"})
RED = "FAILED tests/test_billing.py::test_rounding - assert 10.0 == 10.01\n1 failed, 11 passed in 0.4s"
GREEN = "12 passed in 0.4s"
EDIT = ("Edit", {"file_path": "billing.py", "old_string": "round(x)", "new_string": "quantize(x)"})
TABLE = {
    "why_failed": "round() on floats loses the half cent",
    "assumption": "that floats can hold prices exactly",
    "next_attempt": "compute the total with Decimal.quantize in billing.py",
}


async def do(job, call, result="ok", exit_code=0, **options):
    """Checks a call that must be allowed, and reports it."""
    verdict = await job.check(*call, **options)
    assert verdict, verdict.message
    return await job.report(*call, result, exit_code=exit_code, **options)


async def hit_wall(job, call=TEST, error=RED):
    for _ in range(3):
        verdict = await do(job, call, error, 1)
    assert job.gate.wall, verdict
    return verdict


async def break_through(job, **table):
    verdict = await job.stuck(**TABLE | table)
    assert verdict, verdict.message
    await do(job, EDIT)
    await do(job, TEST, GREEN)
    assert job.gate.wall is None


async def escalate(job):
    await hit_wall(job)
    await job.stuck(need_person=True, question="which rounding rule applies")
    assert job.gate.wall.waits
