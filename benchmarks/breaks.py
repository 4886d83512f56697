"""The time from announcing a BREAK to its last ACK, for 5 and for 50 partners, on a local server."""

import asyncio
import statistics
import sys
import tempfile
import uuid
from pathlib import Path

from wallbreak import testing
from wallbreak.protocol.policy import GATE_TRUST

SIZES = (5, 50)
REPEATS = 3


async def last_ack(live: testing.Harness, partners: int) -> float:
    """By the server's clock, at the announcer and at the break workflow."""
    ids = [uuid.uuid4().hex for _ in range(partners)]
    for id in ids:
        async with live.assignment("Stand by", id=id):
            pass
    async with live.assignment("Announce", partners=ids, policy={"recovery_timeout": 300}) as job:
        await asyncio.sleep(1)
        signal = await job.announce("transient", "a benchmark")
    while (it := await live.operator.find_break(signal.break_id)).state == "ANNOUNCED":  # noqa: ASYNC110
        await asyncio.sleep(1)
    acks = [member.acked_at for member in it.members.values() if member.acked_at]
    if len(acks) != partners + 1:
        sys.exit(f"Only {len(acks)} of {partners + 1} members ACKed.")
    return max(acks) - it.announced_at


async def measure(address: str, home: Path) -> dict[int, list[float]]:
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    async with testing.harness(address, home, embedding_model="none") as live:
        for _ in range(REPEATS):
            for size in SIZES:
                times[size].append(await last_ack(live, size))
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, testing.server(Path(folder, "temporal")) as address:
        times = asyncio.run(measure(address, Path(folder, "home")))
    for size, seconds in times.items():
        print(f"{size:3} partners: {statistics.median(seconds):5.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")
    few, many = (statistics.median(times[size]) for size in SIZES)
    print(f"{SIZES[1] / SIZES[0]:.0f} times the partners take {many / few:.1f} times as long,", end=" ")
    print(f"or {(many - GATE_TRUST) / (few - GATE_TRUST):.1f} times without the {GATE_TRUST:g} s that every ACK waits.")


if __name__ == "__main__":
    main()
