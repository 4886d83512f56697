import multiprocessing
import resource
import stat
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from tests.store.samples import closing, entry, everything, raw, summary
from wallbreak.errors import Unavailable, UsageError, WallbreakError
from wallbreak.protocol.records import Records
from wallbreak.settings import Settings
from wallbreak.store import Store, migrations, tables

WRITERS, ROUNDS = 8, 5


def apart(workers):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "alembic.command", "psycopg"])
    return ProcessPoolExecutor(workers, context), context


def write(store, writer):
    for turn in range(ROUNDS):
        shared = [summary(id, revision=turn * WRITERS + writer) for id in ("xy", "yx")[writer % 2]]
        store.save(Records(summaries=shared, entries=[entry(f"{writer}:{turn}")]))
        store.conclude(closing(f"w{writer}:{turn}"))
        store.conclude(closing(f"all:{turn}"))


def write_alone(settings, writer, barrier):
    barrier.wait(120)
    write(Store(settings), writer)


@pytest.mark.parametrize("writers", ["threads", "processes"])
def test_eight_writers_that_open_a_new_store_at_once_lose_and_double_nothing(open_store, url, writers):
    store = open_store(store_timeout=60)
    if writers == "threads":
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(write, [store] * WRITERS, range(WRITERS)))
    else:
        pool, context = apart(WRITERS)
        with pool, context.Manager() as manager:
            settings, barrier = Settings(store=url, store_timeout=60), manager.Barrier(WRITERS)
            list(pool.map(write_alone, [settings] * WRITERS, range(WRITERS), [barrier] * WRITERS))
    walls = (WRITERS + 1) * ROUNDS
    assert len(store.journal("a")) == WRITERS * ROUNDS
    assert [each.revision for each in store.assignments()] == [WRITERS * ROUNDS - 1] * 2
    assert [each.count for each in store.postmortems()] == [walls]
    assert [each.helped for each in store.lessons()] == [walls - 1]


def test_the_migrations_make_the_tables_that_queries_expect(store, url):
    store.inbox()
    with raw(url) as connection:
        found = compare_metadata(MigrationContext.configure(connection), tables.metadata)
    assert [each for each in found if not any(n in str(each) for n in ("lesson_terms", "lexemes", "_version"))] == []
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert [script.revision for script in scripts][::-1] == list(migrations.VERSIONS)


def test_a_store_from_a_newer_version_is_refused_and_left_untouched(open_store, url, tmp_path):
    with raw(url) as connection:
        connection.exec_driver_sql("CREATE TABLE wallbreak_version AS SELECT '9999' AS version_num")
    files = {file: file.read_bytes() for file in tmp_path.glob("store.db*")}
    store = open_store()
    for use in (store.inbox, lambda: store.save(everything())):
        with pytest.raises(WallbreakError, match=r"newer Wallbreak .*9999.*Upgrade"):
            use()
    assert "newer Wallbreak" in store.health().problem
    assert {file: file.read_bytes() for file in tmp_path.glob("store.db*")} == files
    with raw(url) as connection:
        assert inspect(connection).get_table_names() == ["wallbreak_version"]


def test_a_running_worker_stops_writing_when_a_newer_version_migrates_the_store(store, url):
    store.inbox()
    with raw(url) as connection:
        connection.exec_driver_sql("UPDATE wallbreak_version SET version_num = '9999'")
    with pytest.raises(WallbreakError, match="newer Wallbreak"):
        store.save(everything())


def test_a_locked_store_can_be_read_and_takes_the_write_later(open_store, url):
    store = open_store(store_timeout=0.2)
    store.inbox()
    with raw(url) as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if "sqlite" in url else "LOCK entries IN EXCLUSIVE MODE")
        with pytest.raises(Unavailable, match="lock"):
            store.save(everything())
        assert store.assignments() == []
    store.save(everything())
    assert len(store.journal("a")) == 1


def fill(settings):
    store = Store(settings)
    store.save(everything())
    large = Records(summaries=[summary("b")], entries=[entry(text="x" * 3_000_000)])
    _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, unlimited))
    with pytest.raises(Unavailable):
        store.save(large)
    during = len(store.assignments())
    resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    store.save(large)
    return during, len(store.assignments()), len(store.journal("a"))


def test_a_write_that_finds_no_room_leaves_nothing_and_goes_through_later():
    with apart(1)[0] as pool:
        assert pool.submit(fill, Settings()).result() == (1, 2, 2)


def test_a_postgres_that_is_down_is_named_without_its_password_and_used_again_once_back(open_any, postgres):
    url = postgres.database("outage") + "?password=hunter2"
    running, starting = open_any(url), open_any(url)
    running.save(everything("before"))
    postgres.stop()
    try:
        for store in (running, starting):
            with pytest.raises(Unavailable, match=f"127.0.0.1:{postgres.port}/outage") as caught:
                store.save(everything())
            assert "hunter2" not in f"{caught.value} {store.health()}"
    finally:
        postgres.start()
    for store in (running, starting):
        store.save(everything())
    assert len(running.assignments()) == 2


def test_a_file_that_is_no_database_is_named_and_left_alone(open_any, tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    with pytest.raises(Unavailable, match="notes: file is not a database"):
        open_any(f"sqlite:///{tmp_path / 'notes'}").inbox()
    assert (tmp_path / "notes").read_text() == "my notes " * 100


@pytest.mark.parametrize("url", ["hunter2", "mysql://u:hunter2@/d", "sqlite://", "postgres://u:a@hunter2@localhost/d"])
def test_a_bad_url_is_a_bad_setting_and_is_not_repeated(store):
    with pytest.raises(UsageError, match="Bad setting") as caught:
        store.inbox()
    assert "hunter2" not in str(caught.value)


def test_nothing_is_made_before_first_use_and_then_only_its_owner_can_read_it(open_any, tmp_path):
    home = tmp_path / "odd ?#% home"
    store = Store(Settings().but(home=home))
    assert not home.exists()
    store.save(everything())
    modes = {stat.S_IMODE(path.stat().st_mode) for path in home.glob("wallbreak.db*") if path.suffix != ".lock"}
    store.close()
    assert (stat.S_IMODE(home.stat().st_mode), modes) == (0o700, {0o600})
