import codecs
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wallbreak.transcripts import json_records

FIXTURES = sorted((Path(__file__).parent / "fixtures").iterdir())
LINES = [path for path in FIXTURES if path.suffix == ".jsonl"]
RUN = b'{"id": "a", "task": "t", "steps": [{"tool": "ls", "result": "ok"}]}\n'


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def values(path):
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path in LINES else [json.loads(text)]


def with_unknown_keys(value):
    return [*map(with_unknown_keys, value)] if isinstance(value, list) else {"x_new": {"a": [1]}, **value}


SAVED = {
    "byte order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
    "no last newline": bytes.rstrip,
    "gzip": lambda data: gzip.compress(codecs.BOM_UTF8 + data),
}


@each(FIXTURES)
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(path, way, runs_of):
    assert runs_of(SAVED[way](path.read_bytes())) == runs_of(path.read_bytes())


@each(FIXTURES)
def test_unknown_keys_and_layout_change_nothing(path, runs_of):
    clean = runs_of(path.read_bytes())
    assert runs_of(with_unknown_keys(values(path))) == clean
    assert runs_of("\n".join(json.dumps(value, indent=2) for value in values(path)).encode()) == clean


@each(LINES)
def test_a_last_line_cut_off_anywhere_is_only_a_warning(path, read, runs_of):
    data = path.read_bytes()
    clean, last = runs_of(data), '{"a": [true, 1.5e3, "é\\u00e9"]}'.encode()
    for size in range(1, len(last)):
        runs, (problem,) = read(data + last[:size])
        assert (runs, problem.warning, problem.line) == (clean, True, data.count(b"\n") + 1)


def test_cut_off_gzip_data_gives_the_runs_before_it(read):
    runs, problems = read(gzip.compress(RUN * 3, compresslevel=0)[:-30])
    assert len(runs) == 2
    assert [problem.warning for problem in problems] == [True]


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops}", "broken JSON"),
        (b'{"id": "b", "steps": [', "ends too soon"),
        (b"[INFO] starting", "broken JSON"),
        (b"42", "not an object"),
        (b'{"id": "b"}', "'steps' is missing"),
        (b'{"id": "b", "steps": 3}', "steps: input should be"),
        (b'{"id": "b", "steps": [{"tool": "ls", "exit_code": "secret"}]}', "steps.0.exit_code"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_broken_line_is_named_and_the_others_are_read(line, cause, place, read):
    runs, (problem,) = read(RUN * place + line + b"\n" + RUN * (2 - place))
    assert (len(runs), problem.line, problem.warning) == (2, place + 1, False)
    assert cause in problem.message
    assert "secret" not in problem.message


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b'\n{"name": "package"}\n', 2, "unknown format"),
        (b"a,b\n1,2\n", 1, "unknown format"),
        (b'{\n\n "messages": [\n  oops\n ]\n}\n', 4, "broken JSON"),
        (b'{\n "messages": [\n', 2, "cut off"),
        (RUN[:30], 1, "cut off"),
        (RUN.decode().encode("utf-16"), 1, "save it as UTF-8"),
        (b"\x1f\x8bnot gzip at all", None, "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_error_with_its_cause(data, line, cause, read):
    runs, (problem,) = read(data)
    assert (runs, problem.line, problem.warning) == ([], line, False)
    assert cause in problem.message


@pytest.mark.parametrize("data", [RUN + b"x" * 5_000_000, b"[\n" + b"1,\n" * 100], ids=["line", "document"])
def test_a_value_past_the_limit_is_refused(data, read, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_KEPT", 200)
    runs, (problem,) = read(data)
    assert len(runs) == data.count(RUN)
    assert "split it" in problem.message


def test_half_an_emoji_and_stray_bytes_become_text_that_can_be_encoded(runs_of):
    (run,) = runs_of(RUN.replace(b"ok", b"\\ud83d\\ude00 \\ud83d \xff"))
    assert run.steps[0].result == "\N{GRINNING FACE} ? \N{REPLACEMENT CHARACTER}"


def test_files_joined_with_their_byte_order_marks_are_read(runs_of):
    assert len(runs_of((codecs.BOM_UTF8 + RUN) * 2)) == 2


def test_a_folder_is_searched_by_content_and_only_files_that_promise_a_transcript_are_errors(tmp_path, read):
    files = {"a/agent.txt": RUN, "README.md": b"# Runs", "x.meta.json": b"{}", "node_modules/p.json": b"{}"}
    for name, data in {**files, "other.json": b"{}"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "loop").symlink_to(tmp_path)
    runs, problems = read(tmp_path)
    assert (len(runs), [problem.path.name for problem in problems]) == (1, ["other.json"])


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@each(FIXTURES)
@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_field_of_any_wrong_type_never_raises_or_leaves_a_run_unfinished(path, read, data):
    damaged = values(path)
    spots = list(places(damaged))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(st.sampled_from([None, 7, 10**400, True, "x", [], [None], [[1]], {}, {"a": 1}]))
    runs, problems = read(damaged)
    assert runs or problems
    assert all(not run.more and all(isinstance(step.result, str) for step in run.steps) for run in runs)


def test_an_unknown_role_is_named_rather_than_dropped(read):
    _, (problem, _) = read([{"role": "user", "content": "Go."}, {"role": "Assistant", "content": "Done."}])
    assert problem.line == 2
    assert "a role is none of" in problem.message


def test_nan_is_a_missing_value(runs_of):
    assert runs_of(RUN.replace(b'"ok"', b'"ok", "exit_code": NaN')) == runs_of(RUN)
