"""An agent that passes on huge and broken values, with little memory beyond what they take. It prints its verdicts."""

import asyncio
import json
import resource
import sys

import psutil

from tests.limits import inputs
from wallbreak import AsyncAssignment, Undo
from wallbreak.errors import UsageError
from wallbreak.settings import Settings

SPARE = 128 * inputs.MB


async def main(id, settings):
    values, seen = inputs.values(1 << 30), {}
    text = values["a huge text"]
    async with AsyncAssignment("Pass on whatever comes.", id=id, settings=settings) as job:
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + SPARE,) * 2)
        for number, (name, value) in enumerate(values.items()):
            tool = "bash" if isinstance(value, dict) and "command" in value else f"write_{number}"
            seen[name] = [bool(await job.check(tool, value)), bool(await job.report(tool, value, value))]
        for odd in (text, "\ud83d\0"):
            await job.report(odd, None, "ok", id=odd, turn=odd, text=odd)
            await job.note(odd + "." if len(odd) < 9 else odd)
            await job.hear(odd)
        for name in ("a huge key", "nested 100,000 deep", "refers to itself", "lone surrogates and NULs"):
            try:
                await job.check("charge", id=name, undo=Undo(inverse="refund").but(args={"what": values[name]}))
            except UsageError as error:
                seen[f"undo: {name}"] = str(error)
        for _ in range(3):
            seen["wall"] = (await job.report("fetch", {"url": "a"}, values["a huge text in an exception"])).message
        seen["stuck"] = (await job.stuck(why_failed=text, assumption=text, next_attempt=text, quote=text)).message
        seen["finish"] = (await job.finish(text, {"next_action": text})).message
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Settings.model_validate_json(sys.argv[2])))
