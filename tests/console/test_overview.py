"""The console's queries, on SQLite and on Postgres."""

from contextlib import closing

import pytest

from tests.store.samples import a_break, lesson, question, summary, wall
from wallbreak.protocol.opinions import Reviews
from wallbreak.protocol.records import Records, Status
from wallbreak.protocol.spend import Spend
from wallbreak.protocol.wall import Moment, Row
from wallbreak.settings import Settings
from wallbreak.store import Store
from wallbreak.store.overview import PAGE, Overview


@pytest.fixture
def store(url):
    with closing(Store(Settings(store=url))) as store:
        yield store


@pytest.fixture
def overview(url):
    with closing(Overview(Settings(store=url))) as overview:
        yield overview


def ids(page):
    return [item.id for item in page.items]


def test_the_inbox_brings_each_question_with_its_evidence(store, overview):
    questions = (
        question("a:q1", topic="notice", at=1),
        question("a:q2", about="a:w1", at=3),
        question("break:b", topic="break", about="b", at=2),
        question("a:q3", closed_at=5),
    )
    summaries = (summary(state="waiting"), summary("ended", state="done"))
    store.save(Records(summaries=summaries, walls=(wall("a:w1"),), breaks=(a_break(),), questions=questions))
    failed, escalation, notice = overview.inbox().items
    assert (failed.coordination.id, escalation.wall.id, escalation.assignment.id, notice.wall) == (
        "b",
        "a:w1",
        "a",
        None,
    )
    assert (overview.case("a:q2"), overview.case("a:q9")) == (escalation, None)
    assert [it.id for it in overview.settled()] == ["a:q3"]
    counts = overview.counts()
    assert (counts.questions, counts.notices) == (2, 1)
    assert counts.states == {"running": 0, "at_wall": 0, "waiting": 1, "paused": 0}


def test_pages_neither_skip_nor_repeat(store, overview):
    store.save(Records(summaries=tuple(summary(f"job-{n}", at=n // 7) for n in range(2 * PAGE))))
    for search in ("", "JOB-"):
        first, second = overview.assignments(search=search), overview.assignments(search=search, page=2)
        assert (first.more, second.more) == (True, False)
        assert len({*ids(first), *ids(second)}) == 2 * PAGE


def test_a_search_takes_its_text_literally_and_looks_only_at_what_people_wrote(store, overview):
    goals = {"percent": "Reach 100% coverage", "quoted": 'Rename "a\\b"', "accent": "Translate the MENÜ\0"}
    summaries = [summary(id).but(brief=summary(id).brief.but(goal=goal)) for id, goal in goals.items()]
    store.save(Records(summaries=(*summaries, summary("ended", state="done"))))
    found = {text: ids(overview.assignments(search=text)) for text in ("%", '"A\\b"', "menü", "enforce", "\0")}
    assert found == {"%": ["percent"], '"A\\b"': ["quoted"], "menü": ["accent"], "enforce": [], "\0": ["accent"]}
    assert ids(overview.assignments("done", "shop")) == ["ended"]
    store.learn([known := lesson()])
    assert (ids(overview.lessons("pyyaml")), ids(overview.lessons("problem"))) == ([known.id], [])


def test_trends_count_each_wall_by_what_it_cost_a_person(store, overview):
    ruled = (Moment(at=100, stage="ruling", note="R2"),)
    walls = (
        wall("a:w1", opened_at=100, closed_at=110, resolution='"stage":"ruling"'),
        wall("a:w2", opened_at=149, closed_at=169),
        wall("b:w1", opened_at=150, closed_at=180, stepped_in=True),
        wall("b:w2", opened_at=100, closed_at=500, timeline=ruled, fingerprint="f2", trigger="cycle"),
        wall("c:w1", outcome="aborted", project="other"),
        wall("c:w2", outcome="false_alarm", fingerprint="f2"),
        wall("c:w3", outcome=None, closed_at=None, failure=None, trigger="cycle"),
        wall("before:w1", opened_at=99),
        wall("after:w1", opened_at=200),
    )
    store.save(Records(walls=walls))
    trends = overview.trends(100, 200, 2)
    assert trends.walls.endings == {"alone": 2, "helped": 2, "unbroken": 1, "false_alarm": 1, "open": 1}
    assert trends.share_alone == 2 / 5
    assert (trends.time_to_resolve.median, trends.time_to_resolve.p90) == (20, 400)
    assert [(trigger, it.total) for trigger, it in trends.by_trigger.items()] == [("repeated_error", 5), ("cycle", 2)]
    assert [(it.start, it.walls.total) for it in trends.over_time] == [(100, 6), (150, 1)]
    assert [(it.count, it.assignments, it.latest.id) for it in trends.recurring] == [(3, 2, "b:w1")]

    quiet = overview.trends(300, 400, 2)
    assert (quiet.walls.total, quiet.share_alone, quiet.time_to_resolve, quiet.recurring) == (0, None, None, ())


def test_trends_count_the_walls_that_agents_declared_apart_from_the_triggers(store, overview):
    found = wall("a:w1", trigger="no_new_information", resolution='"declared":true')
    asks = found.but(id="a:w2", declared=True, agent_asked=True, table=(Row(tried="went on", result="", stock=True),))
    tried_first = asks.but(id="a:w3", table=found.table, stepped_in=True)
    store.save(Records(walls=(found, asks, tried_first, wall("a:w4", declared=True))))
    trends = overview.trends(100, 200, 2)
    assert {trigger: it.total for trigger, it in trends.by_trigger.items()} == {"no_new_information": 1}
    assert [(kind, it.total) for kind, it in trends.declared.items()] == [
        ("The agent is stuck", 2),
        ("The agent asks", 1),
    ]
    assert (trends.declared["The agent is stuck"].endings["helped"], trends.walls.total) == (1, 4)


def test_trends_sum_what_the_assignments_of_the_period_spent_and_keep_an_unknown_price_unknown(store, overview):
    priced, reviews = Spend(tokens=3_000_000_001, priced=1.25, steps=4), Reviews(calls=3, void=1, spent=Spend(tokens=9))
    summaries = (
        summary("a").but(started_at=100, spent=priced, after_wall=Spend(tokens=100, priced=0.5), reviews=reviews),
        summary("b").but(started_at=150, spent=Spend(tokens=10, unpriced=10, seconds=1.5), after_wall=Spend()),
        summary("silent").but(started_at=150, spent=Spend(steps=2), reviews=reviews),
        summary("earlier").but(started_at=99, spent=priced),
    )
    store.save(Records(summaries=summaries))
    found = overview.trends(100, 200, 2).spending
    assert (found.assignments, found.walled, found.reporting) == (3, 2, 2)
    assert found.spent == Spend(tokens=3_000_000_011, unpriced=10, priced=1.25, steps=6, seconds=1.5)
    assert (found.spent.cost, found.after_wall.cost, found.reviews) == (None, 0.5, reviews + reviews)
    assert overview.trends(300, 400, 2).spending.spent == Spend()


def test_a_search_finds_words_in_any_order_and_form(store, overview):
    it = summary()
    store.save(Records(summaries=(it.but(brief=it.brief.but(goal="Migrate the payroll module")),)))
    found = [ids(overview.assignments(search=text)) for text in ("migrate payroll", "Payroll migrating", "migrate tax")]
    assert found == [["a"], ["a"], []]


def test_a_lesson_is_found_as_recall_finds_it_in_any_project(store, overview):
    store.learn([known := lesson()])
    asked = "importing fails: No module named 'yaml'"
    assert (ids(overview.lessons(asked)), store.like(asked)) == ([], [known])


def test_the_inbox_is_filtered_by_topic_and_not_by_what_a_question_quotes(store, overview):
    quoting = question("a:q1").but(text='"topic":"ruling"')
    store.save(Records(questions=(quoting, question("a:q2", topic="ruling"))))
    assert [case.question.id for case in overview.inbox(topic="ruling").items] == ["a:q2"]


def test_the_question_that_was_settled_last_comes_first(store, overview):
    later = [question(f"b:q{number}", at=number, closed_at=number) for number in range(2, 300)]
    store.save(Records(questions=(question("a:q1", at=1, closed_at=999), *later)))
    assert [it.id for it in overview.settled(2)] == ["a:q1", "b:q299"]


def test_work_that_is_halted_until_a_person_decides_is_waiting(store, overview):
    summaries = [summary(id, state="paused") for id in ("a", "member", "paused")]
    stalled, failed = question("a:q1", topic="rollback"), a_break(members=("member",), state="FAILED")
    store.save(Records(summaries=summaries, questions=(stalled,), breaks=(failed,)))
    assert {(it.id, it.state) for it in overview.assignments(Status.WAITING).items} == {
        ("a", "waiting"),
        ("member", "waiting"),
    }
    assert ids(overview.assignments(Status.PAUSED)) == ["paused"]
    assert overview.counts().states == {"running": 0, "at_wall": 0, "waiting": 2, "paused": 1}
