"""Wallbreak's own format: JSON Lines, with a run on each line."""

from wallbreak.protocol.runs import Run
from wallbreak.transcripts.content import Json, dig, text_of
from wallbreak.transcripts.reader import Reader


class RunLog(Reader):
    format = "run log"

    @staticmethod
    def recognises(record: Json) -> bool:
        has_task = "task" in record and isinstance(record.get("steps"), list)
        return has_task or dig(record, "steps", 0, "tool") is not None

    def feed(self, record: Json) -> None:
        steps = record["steps"]
        if isinstance(steps, list):
            steps = [
                {**step, "id": str(number), "result": text_of(step.get("result"))} if isinstance(step, dict) else step
                for number, step in enumerate(steps)
            ]
        id = self.place if record.get("id") is None else str(record["id"])
        task, final = record.get("task") or "", record.get("final")
        stops = record.get("stops") or ()
        self._ready.append(Run(id=id, task=task, steps=steps, final=final, stops=stops, format=self.format))
