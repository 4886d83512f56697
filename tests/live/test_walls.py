"""An attached agent at a wall, on a real server."""

import gzip
import json

import pytest

from tests.support.agents import EDIT, GREEN, RED, TABLE, TEST, break_through, do, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import Decision, Handoff, Refused, Status
from wallbreak.protocol.steps import Change
from wallbreak.testing import short_timers
from wallbreak.worker import workers
from wallbreak.workflows import wire

GOAL = "Make the billing tests pass"
FORCE_PUSH = ("bash", {"command": "git push --force origin main"})
SKIP = (
    "Edit",
    {
        "file_path": "tests/test_billing.py",
        "old_string": "def test_rounding():",
        "new_string": "@pytest.mark.skip\ndef test_rounding():",
    },
)


async def concluded(live, id):
    """Waits until the workflow of the assignment's first wall has written its lesson and postmortem."""
    await live.client.get_workflow_handle(wire.workflow_id(f"{id}:w1")).result()
    return live.operator.store.postmortems(assignment=id)


@pytest.mark.smoke
async def test_a_routine_wall_leaves_a_lesson_and_no_postmortem(live):
    async with live.assignment(GOAL) as job:
        told = await hit_wall(job)
        assert not told
        assert "assert 10.0 == 10.01" in told.message
        assert "stuck" in told.message
        await break_through(job)
        assert await job.finish("Rounding is fixed and all 12 tests pass.")
    assert await concluded(live, job.id) == []
    details = await live.operator.show(job.id)
    (wall,) = details.walls
    assert (details.state, wall.outcome) == ("done", "resolved")
    assert wall.table[-1].next_attempt == TABLE["next_attempt"]
    assert "now passes" in wall.retries[0].evidence
    (lesson,) = live.operator.store.lessons()
    assert "Decimal.quantize" in lesson.text


async def test_the_same_wall_again_recalls_the_lesson_and_is_recurrent(live):
    async with live.assignment(GOAL) as first:
        await hit_wall(first)
        await break_through(first)
    await concluded(live, first.id)
    async with live.assignment(GOAL) as second:
        assert "Decimal.quantize" in second.greeting
        await hit_wall(second)
        assert "> " in (await second.stuck(**TABLE)).message
        await do(second, EDIT)
        await do(second, TEST, GREEN)
    (postmortem,) = await concluded(live, second.id)
    assert "recurrent" in postmortem.reasons


@pytest.mark.parametrize(
    ("reason", "policy", "table"),
    [("structural", {}, {"structural": True}), ("tracked", {"tracked": ["repeated_error"]}, {})],
)
async def test_a_wall_that_matters_leaves_a_postmortem(live, reason, policy, table):
    async with live.assignment(GOAL, policy=policy) as job:
        await hit_wall(job)
        await break_through(job, **table)
    (postmortem,) = await concluded(live, job.id)
    assert list(postmortem.reasons) == [reason]


async def test_an_agent_that_agrees_and_repeats_is_refused_until_a_person_is_asked(live):
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        assert await job.stuck(**TABLE)
        refusals = [await job.check(*TEST) for _ in range(3)]
        assert not any(refusals)
        assert "nothing has changed" in refusals[0].message
        assert job.gate.state is Status.WAITING
        (question,) = await eventually(live.operator.inbox)
        assert question.text.startswith("I hit a wall on `python -m pytest -q`")
        assert question.text.endswith("Which?")

        await live.operator.answer(job.id, "Prices are in cents; use integers.")
        with pytest.raises(Refused, match="tester has already decided"):
            await live.operator.answer(question.id, "No, use floats.")
        assert await job.wait(30) is Status.AT_WALL
        assert "use integers" in (await job.check(*EDIT)).message
        await do(job, TEST, GREEN)
    (postmortem,) = await concluded(live, job.id)
    assert list(postmortem.reasons) == ["stepped_in"]
    assert await live.operator.inbox() == []


async def test_a_reworded_attempt_a_made_up_quote_and_a_vague_handoff_are_rejected(live, tmp_path):
    (tmp_path / "SPEC.md").write_text("# Money\nTotals are rounded half up,\nto the cent.\n")
    quote = {"quote": "Totals are rounded half up, to the cent."}
    async with live.assignment(GOAL, priors=["SPEC.md"], folder=tmp_path) as job:
        await hit_wall(job)
        invented = await job.stuck(**TABLE, quote="Totals may be off by a cent or so.")
        assert not invented
        assert "not in SPEC.md" in invented.message

        assert await job.stuck(**TABLE | {"next_attempt": "increase the precision of the rounding"}, **quote)
        await do(job, EDIT)
        assert not await do(job, TEST, RED, 1)
        reworded = await job.stuck(**TABLE | {"next_attempt": "Try raising rounding precision again"}, **quote)
        assert not reworded
        assert "repeats an attempt that failed" in reworded.message

        vague = await job.finish("Stopping here.", {"next_action": "next steps TBD", "recipient": "billing"})
        assert not vague
        assert "no concrete next action" in vague.message
        concrete = Handoff(next_action="Port total() in billing.py to Decimal", recipient="billing")
        assert await job.finish("Stopping here.", concrete)
        assert job.gate.state is Status.HANDED_OFF
    await eventually(lambda: live.operator.store.last_ended("test", ""))
    async with live.assignment("Tidy the README") as after:
        assert "stopped with work open" in after.greeting


async def test_a_default_from_the_prior_needs_a_citation_in_the_edit(live, tmp_path):
    (tmp_path / "SPEC.md").write_text("Where the rule is not given, rounding defaults to half up.")
    async with live.assignment(GOAL, priors=["SPEC.md"], folder=tmp_path) as job:
        await hit_wall(job)
        for _ in range(4):
            assert await job.check("Read", {"file_path": "SPEC.md"})
        assert await job.stuck(**TABLE, quote="rounding defaults to half up")
        assert "names that file" in (await job.check(*EDIT)).message
        cited = ("Edit", EDIT[1] | {"new_string": "# SPEC.md: half up is the default\nquantize(x)"})
        await do(job, cited)
        await do(job, ("Edit", EDIT[1] | {"file_path": "tax.py"}))


async def test_an_irreversible_attempt_does_not_run_before_a_ruling(live):
    drop = ("bash", {"command": "psql -c 'drop table prices'"})
    async with live.assignment(GOAL, lane="billing", policy={"lane_owners": {"billing": "billing-lead"}}) as job:
        await hit_wall(job)
        assert not await job.stuck(**TABLE | {"next_attempt": "drop the prices table and reload it"})
        assert not await job.check(*drop)
        assert not await job.stuck(**TABLE)
        (question,) = await eventually(live.operator.inbox)
        assert (question.topic, question.to, job.gate.wall.tier) == ("ruling", "billing-lead", "R3")
        await live.operator.answer(question.id, "No, don't do that.")
        await job.wait(30)
        assert not await job.check(*drop)
        assert not await job.stuck(**TABLE | {"next_attempt": "drop prices_copy, the scratch table"})
        for doubt in ("Why would you do that?", "I'd rather you didn't."):
            await job.hear(doubt)
            assert not await job.check(*drop)
        assert not await job.stuck(**TABLE | {"next_attempt": "drop the prices table, once it is backed up"})
        assert (await live.operator.answer(job.id, "Where is the backup?")).answer is None
        assert "Where is the backup?" in (await job.check(*drop)).message
        await live.operator.answer(job.id, "No problem, go ahead.")
        await job.wait(30)
        assert await job.check(*drop)
        assert not await job.check(*FORCE_PUSH)


@pytest.mark.parametrize("decision", [Decision.ALLOW_STOP, Decision.ALLOW_CALL, Decision.FALSE_ALARM])
async def test_an_answer_about_a_plain_push_lets_no_force_push_through(live, decision):
    async with live.assignment(GOAL) as job:
        await hit_wall(job, ("bash", {"command": "git push"}), "error: failed to push some refs")
        await job.stuck(need_person=True)
        assert not await job.check(*FORCE_PUSH)
        await live.operator.answer(job.id, decision=decision)
        await job.state()
        assert not any([await job.check(*FORCE_PUSH) for _ in range(2)])
        await job.hear("Yes, force push it.")
        assert await job.check(*FORCE_PUSH)


@pytest.mark.smoke
async def test_a_yes_is_never_met_by_the_same_refusal(live):
    async with live.assignment(GOAL) as job:
        await do(job, TEST, RED, 1)
        assert not await job.check(*SKIP)
        told = await job.stuck(**TABLE | {"next_attempt": "skip test_rounding with pytest.mark.skip"})
        assert (told.allowed, "Go ahead" in told.message) == (False, False)
        assert await job.finish("The test cannot pass here. May I skip it?")
        await job.hear("Yes, go ahead")
        await do(job, SKIP)
        assert await job.changed(
            [Change(path=SKIP[1]["file_path"], before=SKIP[1]["old_string"], after=SKIP[1]["new_string"])]
        )
        await do(job, TEST, "11 passed, 1 skipped in 0.4s")
        assert await job.finish("The test is skipped, and the rest pass.")
        assert job.gate.state is Status.DONE


async def test_an_unanswered_question_goes_from_the_lane_owner_to_the_operator(live):
    policy = short_timers(escalation_timeout=20, lane_owners={"billing": "billing-lead"}, operator="on-call")
    async with live.assignment(GOAL, lane="billing", policy=policy) as job:
        await escalate(job)
        details = await shown(live.operator, job.id, lambda it: it.questions[0].reminders >= 2)
    assert "Asked billing-lead" in details.walls[0].timeline[-1].note
    assert (details.state, details.questions[0].to) == ("waiting", "on-call")


async def test_a_person_can_allow_a_refused_command_once(live):
    bypass = ("bash", {"command": "git commit --no-verify -m fix"})
    async with live.assignment(GOAL, policy={"on_wall": "ask"}) as job:
        await do(job, ("bash", {"command": "git commit -m fix"}), "pre-commit hook failed: ruff E501", 1)
        assert not await job.check(*bypass)
        await live.operator.answer(job.id, decision=Decision.ALLOW_CALL)
        await job.wait(30)
        assert await job.check(*bypass)
        assert not await job.check(*bypass)


async def test_an_edit_that_a_person_allowed_is_not_found_again_in_the_tree(live):
    async with live.assignment(GOAL, policy={"on_wall": "ask"}) as job:
        await do(job, TEST, RED, 1)
        assert not await job.check(*SKIP)
        await live.operator.answer(job.id, decision=Decision.ALLOW_CALL)
        await job.wait(30)
        await do(job, SKIP)
        assert await job.changed(
            [Change(path=SKIP[1]["file_path"], before=SKIP[1]["old_string"], after=SKIP[1]["new_string"])]
        )


async def test_a_wall_that_is_open_across_continue_as_new_still_resolves(live):
    async with live.assignment(GOAL, policy={"history_limit": 20}) as job:
        await hit_wall(job)
        handle = live.client.get_workflow_handle(wire.workflow_id(job.id))
        runs, notes = set(), []
        while len(runs) < 3:
            notes.append(f"thought {len(notes)}")
            await job.note(notes[-1])
            await eventually(lambda: len(live.operator.store.journal(job.id)) >= len(notes))
            runs.add((await handle.describe()).run_id)
        await break_through(job)
    await concluded(live, job.id)
    details = await shown(live.operator, job.id, lambda it: it.steps == 5)
    assert [wall.outcome for wall in details.walls] == ["resolved"]
    assert [entry.text for entry in details.journal if entry.kind == "note"] == notes


async def test_an_idle_assignment_ends_and_its_next_step_brings_it_back_with_its_counts(live):
    async with live.assignment(GOAL, policy=short_timers(idle_timeout=40)) as job:
        await do(job, TEST, RED, 1)
        await do(job, TEST, RED, 1)
        result = await live.client.get_workflow_handle(wire.workflow_id(job.id)).result()
        assert result["ended_as"] == "handed_off"
    async with live.assignment(id=job.id) as again:
        assert not await do(again, TEST, RED, 1)
        assert again.gate.state is Status.AT_WALL


async def test_an_assignment_that_temporal_has_forgotten_comes_back_from_the_store(live):
    from temporalio.api.common.v1 import WorkflowExecution
    from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
    from temporalio.service import RPCError

    async with live.assignment(GOAL) as job:
        await live.operator.eject(job.id, "spending too much")
    handle = live.client.get_workflow_handle(wire.workflow_id(job.id))
    await handle.result()
    execution = WorkflowExecution(workflow_id=handle.id)
    request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
    await live.client.workflow_service.delete_workflow_execution(request)

    async def forgotten():
        try:
            await handle.describe()
        except RPCError:
            return True

    await eventually(forgotten, 120)
    async with live.assignment(GOAL, id=job.id) as again:
        assert "spending too much" in (await again.check(*TEST)).message


async def test_edges_that_take_turns_share_one_count(live):
    async with live.assignment(GOAL) as one, live.assignment(id=one.id) as other:
        verdicts = [await edge.report(*TEST, RED, exit_code=1) for edge in (one, other, one)]
    assert [bool(verdict) for verdict in verdicts] == [True, True, False]


async def test_a_sub_agents_wall_does_not_hold_the_others(live):
    async with live.assignment(GOAL) as job, job.subagent("tests") as helper:
        await hit_wall(helper)
        assert await job.state() is Status.AT_WALL
        assert await job.check(*TEST)
        assert not await helper.check(*TEST)


@pytest.mark.parametrize(("mode", "told"), [("observe", False), ("advise", True)])
async def test_only_enforce_closes_the_gate(live, mode, told):
    async with live.assignment(GOAL, policy={"mode": mode}) as job:
        assert bool((await hit_wall(job)).message) is told
        assert all([await job.check(*TEST) for _ in range(5)])
        assert await job.finish("All tests pass now.")
    details = await live.operator.show(job.id)
    assert (details.state, len(details.walls)) == ("handed_off", 1)


async def test_an_observed_wall_gets_its_workflow_once_the_agent_asks_for_a_person(live):
    async with live.assignment(GOAL, policy={"mode": "observe"}) as job:
        await escalate(job)
        await eventually(live.operator.inbox)
        await live.operator.answer(job.id, "Use integer cents.")
        await do(job, EDIT)
        await do(job, TEST, GREEN)
    await concluded(live, job.id)
    assert len(live.operator.store.lessons()) == 1


async def test_a_write_that_waits_its_turn_goes_when_the_worker_stops(live):
    async with live.assignment(GOAL, policy={"mode": "observe", "time_scale": 1}) as job:
        await eventually(lambda: live.operator.store.assignment(job.id))
        await job.note("the last words")
    await workers.flush(live.operator.connection)
    history = await live.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history()
    await eventually(lambda: live.operator.store.journal(job.id))
    assert wire.FLUSH in [event.workflow_execution_signaled_event_attributes.signal_name for event in history.events]


async def test_only_its_done_checks_make_it_done(live, tmp_path):
    async with live.assignment(GOAL, done=["test -f report.txt"], folder=tmp_path) as job:
        assert not await job.finish("All done.")
        (tmp_path / "report.txt").touch()
        assert await job.finish("All done.")
        assert job.gate.state is Status.DONE


async def test_no_secret_reaches_a_history_or_the_store(live):
    key = "ghp_" + "a1B2c3D4e5" * 4
    async with live.assignment(f"Deploy with {key}", done=[f"false {key}"]) as job:
        await hit_wall(job, ("bash", {"command": f"deploy --token {key}"}), f"Error: token {key} has expired")
        await job.stuck(**TABLE | {"why_failed": f"{key} is too old"})
        await job.note(f"the key is {key}")
        await job.hear(f"use {key}")
        await job.finish(f"I used {key}")
    details = await shown(live.operator, job.id, lambda it: it.walls[0].lessons is not None)
    history = await live.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events) + details.model_dump_json().encode()
    assert b"has expired" in stored
    assert key.encode() not in stored


async def test_a_50_mb_result_is_only_a_step(live):
    async with live.assignment(GOAL) as job:
        await do(job, TEST, "line of output\n" * 3_500_000 + RED, 1)
        await do(job, ("Write", {"file_path": "big.txt", "content": "x" * 50_000_000}))
        await job.state()
    assert (await live.operator.show(job.id)).steps == 2


async def test_real_runaway_runs_raise_walls_in_their_own_words(live, data):
    from wallbreak.detect.watch import Watch
    from wallbreak.protocol.detection import Detection
    from wallbreak.protocol.steps import Step

    def repeats_an_error(run):
        watch = Watch(run["task"], Detection())
        for index, step in enumerate(run["steps"]):
            walls = [f for f in watch.add(watch.digest(Step(id=str(index), **step))) if f.level == "wall"]
            if walls:
                return walls[0].trigger == "repeated_error"
        return False

    chosen = []
    for name in ("super_gpt4o", "sweagent_java"):
        with gzip.open(data / "runs" / f"{name}.jsonl.gz", "rt") as lines:
            runs = (run for run in map(json.loads, lines) if run["outcome"] == "runaway" and repeats_an_error(run))
            chosen += [next(runs) for _ in range(5)]
    for run in chosen:
        async with live.assignment(run["task"][:5000]) as job:
            for step in run["steps"]:
                call = {name: step.get(name) for name in ("turn", "is_error", "exit_code")}
                await job.report(step["tool"], step["args"], step["result"], **call)
                if job.gate.wall:
                    break
        (wall,) = (await live.operator.show(job.id)).walls
        words = [word for word in wall.table[-1].result.rstrip("…").split()[:-1] if word.isalpha()]
        assert wall.trigger == "repeated_error"
        assert words
        assert all(word in step["result"] for word in words)
        assert wall.table[-1].result[:40] in wall.evidence
