"""How often the roll-out report finds a difference in simulated fleets, with no effect and with a planted one."""

from tests.protocol.fleets import differences, fleet

FLEETS = 200
SIZE = 1000
LOOKS = 5


def false_alarms(share: float, skew: float) -> int:
    """Fleets in which any measure differs at any of the looks."""
    fleets = (list(fleet(seed, SIZE, share, skew=skew)) for seed in range(FLEETS))
    sizes = range(SIZE // LOOKS, SIZE + 1, SIZE // LOOKS)
    return sum(any(differences(samples[:size]) for size in sizes) for samples in fleets)


def found(metric: str, size: int, **effect: float) -> int:
    return sum(metric in differences(fleet(seed, size, **effect)) for seed in range(100))


if __name__ == "__main__":
    for share, skew in ((0.5, 1.2), (0.1, 1.2), (0.1, 2.0)):
        print(f"No effect, share {share}, log-normal sigma {skew}: {false_alarms(share, skew)} of {FLEETS} fleets")
    for size in (200, 1000):
        more_done, cheaper = found("done", size, more_done=0.15), found("steps", size, cost=0.5)
        print(f"{size} assignments, 100 fleets: 15 points more done found in {more_done}, half the steps in {cheaper}")
