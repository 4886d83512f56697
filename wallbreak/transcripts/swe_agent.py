"""SWE-agent's `.traj` files."""

from collections.abc import Sequence

from wallbreak.transcripts.content import Json, decoded, dig
from wallbreak.transcripts.reader import Reader

# Recorded in place of an action when the harness ends the run.
_EXITS = ("exit_cost", "exit_context", "exit_error", "exit_api", "exit_format")


class SweAgent(Reader):
    format = "SWE-agent"

    @staticmethod
    def recognises(sample: Sequence[Json]) -> bool:
        return any(
            isinstance(record.get("trajectory"), list)
            and ("history" in record or dig(record, "trajectory", 0, "action") is not None)
            for record in sample
        )

    def feed(self, record: Json) -> None:
        history = [message for message in record.get("history") or [] if not message.get("is_demo")]
        # The trajectory has each call flattened to a command line; the history has what the model sent.
        functions = {message.get("action"): dig(message, "tool_calls", 0, "function") for message in history}
        with self.whole_run() as run:
            run.hear(next((message["content"] for message in history if message["role"] == "user"), None))
            for number, step in enumerate(record["trajectory"]):
                action = (step["action"] or "").strip()
                if not action or action in _EXITS:
                    continue
                run.begin_turn()
                run.say(step.get("thought"))
                if function := functions.get(step["action"]):
                    run.call(number, function["name"], decoded(function["arguments"]))
                else:
                    run.call(number, action.split(maxsplit=1)[0], {"command": action})
                run.answer(number, step.get("observation") or "")
