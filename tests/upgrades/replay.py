"""Replays a run, and compares what it says with what it said when it was recorded.

Temporal compares only the kind and the name of each command. A changed rule can pass that and still rewrite the past.
"""

import json
from collections import defaultdict
from functools import partial

from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import QueryWorkflow, WorkflowActivation
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from tests.upgrades import flows
from tests.upgrades.release import differences
from wallbreak.worker.workers import WORKFLOWS

# A command and its field of payloads; the event that it becomes, and the same field there.
SAID = (
    ("schedule_activity", "arguments", "activity_task_scheduled", "input"),
    ("start_child_workflow_execution", "input", "start_child_workflow_execution_initiated", "input"),
    ("signal_external_workflow_execution", "args", "signal_external_workflow_execution_initiated", "input"),
    ("update_response", "completed", "workflow_execution_update_completed", "outcome"),
    ("continue_as_new_workflow_execution", "arguments", "workflow_execution_continued_as_new", "input"),
    ("complete_workflow_execution", "result", "workflow_execution_completed", "result"),
)


async def problems(runs, workflows=(*WORKFLOWS, *flows.ALL)):
    """A line for each run that does not replay as it was recorded."""
    replays = {run.start.original_execution_run_id: _Replay(run) for run in runs}
    sandbox = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("wallbreak"))
    replayer = Replayer(
        workflows=workflows,
        workflow_runner=_Listening(sandbox, replays),
        unsandboxed_workflow_runner=_Listening(UnsandboxedWorkflowRunner(), replays),
        debug_mode=True,  # Or a replay that a loaded machine holds up for 2 s is taken for a deadlock.
    )

    async def histories():
        for run in runs:
            yield run.history

    found = []
    async with replayer.workflow_replay_iterator(histories()) as results:
        async for result in results:
            if why := result.replay_failure or next(replays[result.history.run_id].changes(), ""):
                found.append(f"{result.history.workflow_id}: {why}")
    return found


def recorded(run):
    """The payloads of the run's commands, in order, by the kind of command."""
    said = defaultdict(list)
    for event in run.history.events:
        for command, _, kind, field in SAID:
            if event.HasField(name := f"{kind}_event_attributes"):
                given = getattr(getattr(event, name), field)
                said[command].append(_values(getattr(given, "success", given).payloads))
    return said


class _Replay:
    def __init__(self, run):
        self._run, self._said, self._answers = run, defaultdict(list), []
        self._last = None

    def activate(self, activate, activation):
        if activation.jobs[0].HasField("remove_from_cache"):
            self._answers = self._answers or [self._ask(activate, *query[:2]) for query in self._run.answers]
        self._last = activation
        completion = activate(activation)
        for given in completion.successful.commands:
            for command, field, _, _ in SAID:
                if given.HasField(command) and not _is_acceptance(given):
                    payloads = getattr(getattr(given, command), field)
                    self._said[command].append(_values([payloads] if isinstance(payloads, Payload) else payloads))
        return completion

    def changes(self):
        for command, payloads in recorded(self._run).items():
            # A run that was recorded in the middle of a task goes on to finish it.
            yield from differences(payloads, self._said[command][: len(payloads)], reworded=True, at=command)
        answers = [answer for _, _, answer in self._run.answers]
        yield from differences(answers, self._answers, reworded=True, at="query")

    def _ask(self, activate, name, args):
        activation = WorkflowActivation()
        activation.CopyFrom(self._last)
        del activation.jobs[:]
        arguments = DataConverter.default.payload_converter.to_payloads(args)
        activation.jobs.add(query_workflow=QueryWorkflow(query_id="last", query_type=name, arguments=arguments))
        answers = [command.respond_to_query.succeeded.response for command in activate(activation).successful.commands]
        return next(iter(_values(answers)), None)


def _is_acceptance(command):
    return command.update_response.HasField("accepted")


def _values(payloads):
    return [json.loads(payload.data or "null") for payload in payloads]


class _Listening(WorkflowRunner):
    def __init__(self, runner, replays):
        self._runner, self._replays = runner, replays

    def prepare_workflow(self, defn):
        self._runner.prepare_workflow(defn)

    def create_instance(self, det):
        instance = self._runner.create_instance(det)
        instance.activate = partial(self._replays[det.info.run_id].activate, instance.activate)
        return instance
