from tests.store.samples import summary, wall
from wallbreak.console import timeline
from wallbreak.protocol.details import Details
from wallbreak.protocol.wall import Moment

DAY = 86400


def test_a_wall_of_a_minute_can_be_seen_in_a_run_of_days():
    moments = [(DAY, "table"), (DAY + 20, "retry"), (DAY + 60, "closed")]
    brief = wall("a:w1", opened_at=DAY, timeline=tuple(Moment(at=at, stage=stage, note="") for at, stage in moments))
    details = Details(**dict(summary()), walls=(brief,))
    drawing = timeline.draw(details, timeline.chapters(details), 3 * DAY)
    table, retry, end = drawing.lanes[1].marks
    assert (table.kind, retry.kind, end.kind) == ("table", "retry", "resolved")
    assert 0 < drawing.places[table.start] < drawing.places[end.start] - 10 < 90
    assert (drawing.ticks[0], drawing.ticks[-1]) == (0, 3 * DAY)


def test_old_walls_are_folded_away_unless_they_are_open():
    walls = [wall(f"a:w{n}", opened_at=n, outcome="resolved" if n else None) for n in range(30)]
    details = Details(**dict(summary()), walls=tuple(walls))
    assert timeline.chapters(details) == [walls[0], *walls[-timeline.MAX_CHAPTERS :]]
    assert timeline.chapters(details, whole=True) == walls
