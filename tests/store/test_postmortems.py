import re

import pytest
import structlog
from markdown_it import MarkdownIt

from tests.store.samples import ERROR, closing, summary, wall
from wallbreak.errors import UsageError
from wallbreak.protocol.postmortems import ACTIONS, MAX_OCCURRENCES, gather, reasons
from wallbreak.protocol.records import Records
from wallbreak.protocol.wall import Row
from wallbreak.store import markdown


def test_structural_stepped_in_and_tracked_walls_each_leave_one_with_an_owner(store):
    for reason in ("structural", "stepped_in", "tracked"):
        for _ in range(2):
            store.conclude(closing(f"{reason}:1", fingerprint=reason, **{reason: True}))
        (found,) = store.postmortems(assignment=reason)
        assert found.reasons == (reason,)
        assert [(action.text, action.owner) for action in found.actions] == [(ACTIONS[reason], "platform")]


def test_a_false_alarm_leaves_none_and_is_no_occurrence(store):
    store.conclude(closing("a:1", outcome="false_alarm", structural=True, stepped_in=True, tracked=True))
    store.save(Records(walls=[wall("open:1", outcome=None, closed_at=None)]))
    store.conclude(closing("b:1"))
    assert store.postmortems() == []


def test_the_same_wall_across_assignments_becomes_one_postmortem_that_gathers_them(store):
    store.conclude(closing("elsewhere:1", project="blog", recurrence=3))
    for name in "abcd":
        assert len(store.postmortems()) == (name == "d")
        store.conclude(closing(f"{name}:1", recurrence=3))
    (found,) = store.postmortems()
    assert (found.reasons, found.count, len(found.actions)) == (("recurrent",), 4, 1)
    assert [each.assignment for each in found.occurrences] == list("abcd")
    assert store.postmortems(assignment="a") == store.postmortems(project="shop") == [found]


def test_walls_without_a_fingerprint_are_not_each_others_recurrence(store):
    for name in "ab":
        store.conclude(closing(f"{name}:1", failure=None, trigger="partial_stop"))
    assert store.postmortems() == []


def test_a_postmortem_closes_with_its_last_item_and_reopens_only_if_the_wall_comes_back(store):
    store.conclude(closing("a:1", tracked=True))
    store.conclude(closing("b:1"))
    id = store.postmortems()[0].id
    with pytest.raises(UsageError, match="no action item 3"):
        store.close_postmortem(id, at=200, item=3)
    assert store.close_postmortem(id, at=200, item=2, note="pinned").state == "open"
    assert store.close_postmortem(id, at=201).state == "closed"
    store.conclude(closing("b:1"))
    assert store.postmortems(state="open") == []
    store.conclude(closing("c:1"))
    assert [(action.state, action.note) for action in store.postmortems(state="open")[0].actions] == [
        ("closed", ""),
        ("closed", "pinned"),
        ("open", ""),
    ]


def test_occurrences_are_counted_past_those_described_and_past_pruning(store):
    many = MAX_OCCURRENCES + 5
    store.save(Records(summaries=[summary(state="done")], walls=[wall(f"a:{n}", opened_at=n) for n in range(many)]))
    store.conclude(closing("b:1"))
    assert store.prune(before=10)["walls"] == many
    store.conclude(closing("c:1"))
    (found,) = store.postmortems(assignment="a")
    assert (found.count, len(found.occurrences)) == (many + 2, MAX_OCCURRENCES)


def drafted(**fields):
    closed = closing(tracked=True, **fields)
    return markdown.of_postmortem(gather(None, closed, reasons(closed, 1), [closed.wall], 1))


def test_the_form_is_fixed_and_filled_from_the_record():
    sections = dict(re.findall(r"^## (.*)\n\n((?:.+\n)+)", drafted(), re.MULTILINE))
    expected = {
        "What happened": ERROR,
        "Timeline": "1970-01-01 00:02:40 | a | resolved: pytest -q passes",
        "Impact": "60 s",
        "Cause": "named like its module",
        "What was tried": "| pip install yaml | No matching distribution | Wrong name |",
        "Action items": "owner: platform, open",
    }
    assert list(sections) == list(expected)
    assert all(expected[name] in text for name, text in sections.items())


@pytest.mark.parametrize(
    "text", ["<script>x</script> ![a](b) a|b", "# one\n## two", "1. `a` *b* __init__ snake_case &amp; \\", "- ~~a~~"]
)
def test_an_agents_words_stay_text_in_markdown(text):
    def parsed(words):
        page = drafted(error=words, evidence=words, table=(Row(tried=words, result="r"),))
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)

    def shape(tokens):
        return [(token.type, [child.type for child in token.children or ()]) for token in tokens]

    assert shape(parsed(text)) == shape(parsed("plain"))
    assert parsed(text)[1].children[0].content == f"Postmortem: {' '.join(text.split())}"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def test_a_projects_own_setting_has_each_wall_logged_once_in_the_project(open_any, project):
    store = open_any("")
    store.conclude(closing("quiet:1", project=str(project)))
    assert list(project.iterdir()) == []
    (project / "wallbreak.toml").write_text('wall_log = "docs/walls"')
    for id in ("a:1", "a:1", "../a:1"):
        store.conclude(closing(id, project=str(project)))
    logs = [log.read_text() for log in (project / "docs/walls").iterdir()]
    assert len(logs) == 2
    assert all("## Resolution\n\npytest -q passes" in log and "pip install pyyaml" in log for log in logs)


@pytest.mark.parametrize("folder", ["../outside", "taken"])
def test_a_log_that_cannot_be_written_in_the_project_costs_no_lesson(open_any, project, folder):
    (project / "taken").touch()
    store = open_any("", wall_log=folder)
    store.conclude(closing(project=str(project)))
    assert (len(store.lessons()), list(project.parent.rglob("*.md"))) == (1, [])


def test_a_log_that_cannot_be_written_is_not_reported_on_standard_output(open_any, project, capsys, caplog):
    structlog.reset_defaults()
    open_any("", wall_log="../outside").conclude(closing(project=str(project)))
    assert (capsys.readouterr().out, "wall log not written" in caplog.text) == ("", True)
