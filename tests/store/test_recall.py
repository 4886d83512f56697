import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.store.samples import ERROR, closing, lesson, recalled
from wallbreak.protocol.records import RecallQuery
from wallbreak.store import fulltext
from wallbreak.store.terms import SUBJECTS, subject, terms

LOCKED = "OperationalError: database is locked"


def test_a_lesson_is_found_by_fingerprint_error_traceback_goal_or_keyword_and_by_nothing_else(store):
    store.conclude(closing())
    found = [store.lessons()[0].id]
    frames = "".join(f'  File "/srv/app/part{n}.py", line {n}, in step{n}\n    import stage{n}\n' for n in range(99))
    assert recalled(store, "", fingerprint="f1") == found
    for text in (ERROR, f"Traceback:\n{frames}{ERROR}", "Load the warehouse inventory", "PyYAML"):
        assert recalled(store, text) == found, text
    for text in ("", "it failed with an error", LOCKED, "No module named 'numpy'", "Add a dark mode to the page"):
        assert recalled(store, text, fingerprint="other") == [], text


def test_two_silent_failures_are_not_alike(store):
    store.learn([lesson("exit code 1", fingerprint="make")])
    assert recalled(store, "exit code 1", fingerprint="grep") == []


@pytest.mark.parametrize("error", ["assert False", "AssertionError: False is not true"])
def test_a_bare_assertion_is_like_no_other_wall(store, error):
    store.learn([lesson(error, "sort the columns", fingerprint="f", call="pytest -q")])
    assert recalled(store, error, fingerprint="f") == recalled(store, f"Fix the dates. pytest -q says:\n{error}") == []
    assert recalled(store, "sort the columns")


def test_the_same_fingerprint_outranks_the_same_words_and_the_answer_is_bounded(store):
    exact = lesson("sqlite is busy", fingerprint="f")
    store.learn([exact, *(lesson(LOCKED, f"way {number}") for number in range(40))])
    found = recalled(store, LOCKED, fingerprint="f")
    assert (found[0], len(found), len(recalled(store, LOCKED, limit=1000))) == (exact.id, 3, 10)


def test_lane_surface_and_class_rank_by_default_and_filter_when_set(open_store):
    ours = {"lane": "api", "surface": "codex", "error_class": "OperationalError"}
    same = lesson(LOCKED, "wait", **ours)
    others = {name: lesson(LOCKED, name, learned_at=9, **ours | {name: "other"}) for name in ours}
    store = open_store()
    store.learn([same, *others.values()])
    found = recalled(store, LOCKED, limit=9, **ours)
    assert (found[0], len(found)) == (same.id, 4)
    for name, other in others.items():
        assert set(recalled(open_store(recall_filters=[name]), LOCKED, limit=9, **ours)) == set(found) - {other.id}


def test_lessons_cross_projects_only_among_those_that_share(open_store):
    theirs = lesson(project="team/shop", fingerprint="f")
    open_store().learn([theirs, lesson(project="TEAM/secret", fingerprint="f", fix="private")])

    def seen(project, *shared):
        return recalled(open_store(shared_projects=shared), ERROR, project, fingerprint="f")

    assert seen("team/blog") == seen("", "team/*") == seen("team/blog", "team/blog", "team/%") == []
    assert seen("team/blog", "team/*") == seen("blog", "blog", "team/shop") == [theirs.id]
    assert len(seen("blog", "*")) == 2
    (told,) = open_store(shared_projects=["team/*"]).recall(RecallQuery(text=ERROR, project="team/blog"))
    assert told.origin == "assignment a, project team/shop"


def test_quotes_operators_and_other_scripts_are_only_text(store):
    samples = ["数据库连接超时，请稍后重试", "Ошибка: доступ запрещён", "फ़ाइल नहीं मिली", LOCKED]  # noqa: RUF001
    chinese, russian, hindi, locked = lessons = [lesson(text, "wait") for text in samples]
    store.learn(lessons)
    assert recalled(store, "连接超时") == [chinese.id]
    assert recalled(store, "ДОСТУП ЗАПРЕЩЁН") == [russian.id]
    assert recalled(store, "फ़ाइल") == [hindi.id]
    for text in ('"database" NOT locked*', "database' & !locked:* --", "(^database) OR {locked}\0\ud800"):
        assert recalled(store, text) == [locked.id], text
    assert recalled(store, "'; DROP TABLE lessons; -- * NEAR(a b)") == []


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(text=st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\"'\\*:&|!() ab"), max_size=40))
def test_any_text_with_a_term_finds_its_own_lesson(store, text):
    own = lesson(text, "", project=text)
    store.learn([own])
    assert recalled(store, text, text) == ([own.id] if terms(text) else [])


def test_an_error_made_only_of_common_terms_is_still_found(store, monkeypatch):
    monkeypatch.setattr(fulltext, "_POSTINGS", 5)
    store.learn([lesson(LOCKED, f"way {number}") for number in range(9)])
    assert len(recalled(store, LOCKED)) == 3


NAMED = [
    "ModuleNotFoundError: No module named 'tax.rates'",
    "ImportError: cannot import name 'Rate' from 'tax.rates'",
    "Error: Cannot find module 'tax'",
    "bash: line 3: tax: command not found",
    "AttributeError: 'Order' object has no attribute 'tax'",
    "KeyError: 'tax'",
    "NameError: name 'tax' is not defined",
    "ReferenceError: tax is not defined",
    "FileNotFoundError: [Errno 2] No such file or directory: 'data/tax'",
    "ls: cannot access 'data/tax': No such file or directory",
]


@pytest.mark.parametrize(("row", "error"), list(zip(SUBJECTS, NAMED, strict=True)))
def test_an_error_about_one_name_is_known_by_that_name(row, error):
    assert subject(error) == "tax", row


def test_where_a_file_lay_and_which_line_failed_make_no_terms():
    assert terms("/home/a/src/load.py:12: ValueError: badToken") == terms("./b/load.py line 9 TypeError: bad tokens")
