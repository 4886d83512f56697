"""The Agent Trajectory Interchange Format, which Harbor and others write."""

import re
from typing import Any

from wallbreak.protocol import usage
from wallbreak.transcripts import metering
from wallbreak.transcripts.content import Json, decoded, dig, text_of
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

_EXIT_CODE = re.compile(r"Exit code (-?\d{1,10})\n")


class Atif(Reader):
    format = "ATIF"

    @staticmethod
    def recognises(record: Json) -> bool:
        return str(record.get("schema_version")).startswith("ATIF")

    def feed(self, record: Json) -> None:
        self._take_trajectory(record, str(record.get("session_id") or record.get("trajectory_id") or self.place))

    def _take_trajectory(self, trajectory: Json, id: str) -> None:
        steps = trajectory["steps"]
        side = [step for step in steps if dig(step, "extra", "is_sidechain")]
        main = [step for step in steps if not dig(step, "extra", "is_sidechain")]
        self.take_run(id, main or side, _take)
        if main and side:
            self.take_run(f"{id}/sidechain", side, _take)
        for number, child in enumerate(trajectory.get("subagent_trajectories") or []):
            self._take_trajectory(child, f"{id}/{child.get('trajectory_id') or number}")


def _take(run: RunRecorder, step: Json) -> None:
    time, message = step.get("timestamp"), step.get("message")
    if step["source"] == "user" and (run.is_empty or not step.get("is_copied_context")):
        run.hear(message, time)
    # A continued trajectory starts with copies of steps that the one before it holds.
    if step["source"] != "agent" or step.get("is_copied_context"):
        return
    used = usage.read(step.get("metrics"), text_of(step.get("model_name")))
    run.used(metering.priced(used, dig(step, "metrics", "cost_usd")))
    calls, results = step.get("tool_calls") or [], dig(step, "observation", "results") or []
    # Harbor splits one of Claude Code's replies into a step for each call, with one time and a made-up message.
    is_split = dig(step, "extra", "tool_use_name") is not None
    run.begin_turn(time if dig(step, "extra", "is_sidechain") is not None else None)
    if not calls and results:
        _take_free_form_action(run, text_of(message), results, time)
        return
    if not (is_split and text_of(message).startswith("Executed ")):
        run.say(message, may_be_final=dig(step, "extra", "stop_reason") != "tool_use")
    for call in calls:
        run.call(call["tool_call_id"], call["function_name"], decoded(call.get("arguments")), time)
    for result in results:
        # One screen of a terminal can answer a whole batch, and is what the last call left.
        key = result.get("source_call_id") or calls[-1]["tool_call_id"]
        text = text_of(result.get("content"))
        failed = dig(result, "extra", "is_error") or dig(step, "extra", "tool_result_is_error")
        exit_code = _EXIT_CODE.match(text) if failed else None
        text = text.partition("\n\n[metadata] ")[0] if is_split else text
        run.answer(key, text, is_error=failed, exit_code=exit_code and int(exit_code[1]))


def _take_free_form_action(run: RunRecorder, message: str, results: list[Json], time: Any) -> None:
    """An agent without function calling, such as Terminus, acts through its message."""
    match decoded(message):
        case {"commands": list(commands)} as reply:
            if not commands:
                run.say(reply.get("analysis"), may_be_final=reply.get("task_complete") is True)
                return
            run.say([reply.get("analysis"), reply.get("plan")])
            run.call(None, "bash", {"command": "".join(command["keystrokes"] for command in commands).strip()}, time)
        case _:
            run.call(None, "action", {"message": message}, time)
    run.answer(None, "\n".join(text_of(result.get("content")) for result in results))
