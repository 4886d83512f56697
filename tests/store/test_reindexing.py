from contextlib import closing

from tests.store.samples import everything, lesson, raw, recalled
from wallbreak.settings import Settings
from wallbreak.store.overview import Overview


def back_to_0001(connection):
    for index in ("assignments_by_start", "questions_by_closing"):
        connection.exec_driver_sql(f"DROP INDEX {index}")
    for table, column in (("assignments", "started_at"), ("assignments", "figures"), ("questions", "closed_at")):
        connection.exec_driver_sql(f"ALTER TABLE {table} DROP COLUMN {column}")
    for table in ("hosts", "policy_changes"):
        connection.exec_driver_sql(f"DROP TABLE {table}")
    connection.exec_driver_sql("UPDATE wallbreak_version SET version_num = '0001'")


def test_a_lesson_that_was_indexed_by_older_stems_is_still_found(open_store, url):
    old = lesson("Dependencies stopped resolving", "pin the registry")
    store = open_store()
    store.learn([old])
    store.close()
    stems = ["dependenci", "stopp", "resolv", "pin", "registry"]
    with raw(url) as connection:
        connection.exec_driver_sql(f"UPDATE lessons SET terms = '{' '.join(stems)}'")
        connection.exec_driver_sql("DELETE FROM terms")
        connection.exec_driver_sql("INSERT INTO terms VALUES " + ", ".join(f"('{term}', 1)" for term in ["", *stems]))
        back_to_0001(connection)
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("INSERT INTO lesson_terms(lesson_terms) VALUES ('rebuild')")
    store = open_store()
    assert len(recalled(store, "a dependency stops")) == 1
    store.forget_lessons([old.id])
    with raw(url) as connection:
        assert connection.exec_driver_sql("SELECT * FROM terms").all() == []


def test_records_from_before_spending_was_kept_stay_whole_and_count_for_nothing(open_store, url):
    records = everything()
    open_store().save(records)
    with raw(url) as connection:
        back_to_0001(connection)
    assert open_store().assignments() == list(records.summaries)
    with closing(Overview(Settings(store=url))) as overview:
        trends = overview.trends(0, 200, 2)
        assert (trends.walls.total, trends.spending.assignments, trends.rollout.empty) == (1, 0, True)
        assert overview.settled() == list(records.questions)
