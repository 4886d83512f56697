"""SWE-agent's `.traj` files."""

from wallbreak.transcripts.content import Json, decoded, dig
from wallbreak.transcripts.reader import Reader

# Recorded in place of an action when the harness ends the run.
_EXITS = ("exit_cost", "exit_context", "exit_error", "exit_api", "exit_format")


class SweAgent(Reader):
    format = "SWE-agent"

    @staticmethod
    def recognises(record: Json) -> bool:
        steps = record.get("trajectory")
        return isinstance(steps, list) and ("history" in record or dig(steps, 0, "action") is not None)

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
