import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wallbreak.detect.commands.shell import (
    MAX_PUNCTUATION,
    WRAPPERS,
    Redirect,
    by_grammar,
    by_shortcut,
    command_line,
    parse,
)
from wallbreak.protocol.steps import Call


def test_lists_and_pipelines_keep_their_order_and_joints():
    commands = parse("cd src && make -j4 2>&1 | tail -5 || true; ls")
    assert [(c.joint, c.program) for c in commands] == [
        ("", "cd"),
        ("&&", "make"),
        ("|", "tail"),
        ("||", "true"),
        (";", "ls"),
    ]


def test_quotes_are_removed_and_nothing_is_expanded():
    (command,) = parse(r"""A="1 2" echo "a \"b\" $c"'; rm x' d\ e $'f\n'""")
    assert command.env == ("A=1 2",)
    assert command.words == ("echo", 'a "b" $c; rm x', "d e", "f\n")


def test_a_redirect_belongs_to_the_last_command():
    first, second = parse("make && echo done >> log 2>/dev/null")
    assert first.writes == ()
    assert second.writes == (Redirect(">>", "log"),)


def test_a_bare_redirect_is_a_write():
    assert parse("> tests/test_a.py")[0].writes == (Redirect(">", "tests/test_a.py"),)


@pytest.mark.parametrize("body", ["  x = 1\nrm -rf y\n", "| a | b |\n" * 20_000], ids=["short", "long"])
def test_a_here_document_is_data(body):
    _, cat, python, ls = parse(f"cd a && cat <<'EOF' > b.py && python b.py\n{body}EOF\nls")
    assert (cat.stdin, cat.writes) == (body, (Redirect(">", "b.py"),))
    assert (python.argv, python.joint, ls.argv) == (("python", "b.py"), "&&", ("ls",))


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=" ".join)
def test_a_wrapper_gives_way_to_what_it_runs(wrapper):
    options = "".join(f" {option} value" for option in WRAPPERS[wrapper])
    assert parse(f"{' '.join(wrapper)}{options} pytest -q")[0].argv == ("pytest", "-q")


def test_wrappers_nest():
    assert parse("sudo env A=1 timeout 30s /usr/bin/python3.11 -m pytest x")[0].argv == ("pytest", "x")


def test_a_script_given_to_a_shell_is_opened():
    assert [c.program for c in parse("bash -lc 'cd a && pytest'")] == ["cd", "pytest"]


def test_commands_in_loops_and_subshells_are_found():
    assert [c.program for c in parse("for f in *; do (sleep 1; cat $f); done")] == ["sleep", "cat"]


@pytest.mark.parametrize(
    ("tool", "args", "line"),
    [
        ("Bash", {"command": "ls"}, "ls"),
        ("exec_command", {"cmd": "ls"}, "ls"),
        ("shell", {"command": ["bash", "-lc", "ls a"]}, "bash -lc 'ls a'"),
        ("shell", {"commands": ["ls", "pwd"]}, "ls\npwd"),
        ("mcp__box__runInTerminal", "ls", "ls"),
        ("str_replace_editor", {"command": "view"}, None),
        ("BashOutput", {"bash_id": "1"}, None),
    ],
)
def test_the_command_line_is_found_in_each_shell_tool(tool, args, line):
    assert command_line(Call(tool=tool, args=args)) == line


@pytest.mark.parametrize("piece", ["a|", "(", "$(", "a<<E ", "\ud800", "a && ", "bash -c "])
def test_endless_syntax_is_cut_short(piece):
    assert len(parse(piece * 200_000)) <= (MAX_PUNCTUATION + 1 if piece == "a|" else 10_000)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"a|&;<>()'\"`$\\\n {}=\0é", "<<E", "\nE\n", "<<<", "sudo ", "sh -c "])))
def test_broken_syntax_never_raises(pieces):
    assert all(isinstance(word, str) for command in parse("".join(pieces)) for word in command.argv)


PLAIN_WORDS = ["-la", "a/b.py", "*.py", "--x=1", "--x='a b'", '"a \\| b"', "'$x; y'", "''", "+x", "12", '"a\nb"']
plain_commands = st.builds(
    lambda program, words, output: " ".join([program, *words]) + output,
    st.sampled_from(["ls", "./run.sh", "sudo make", "python3 -m pytest", "!pip"]),
    st.lists(st.sampled_from(PLAIN_WORDS), max_size=4),
    st.sampled_from(["", " > out", " >>a.log 2>&1", " 2>/dev/null"]),
)
plain_ends = st.sampled_from([" && ", " || ", " | ", "; ", "\n"])
last_ends = st.sampled_from(["", "\n", " <<'EOF'\n  x = $y\nEOF", " << EOF > f.py\nprint(1)\nEOF\nls"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(plain_commands, plain_ends).map("".join), max_size=2), plain_commands, last_ends)
def test_the_shortcut_reads_plain_lines_as_the_grammar_does(first, last, end):
    line = "".join(first) + last + end
    assert by_shortcut(line) == by_grammar(line) != []


@pytest.mark.parametrize(
    "line",
    [
        *("ls $(rm x)", 'ls "$(rm x)"', "ls `rm x`", "ls <(rm x)", "ls & rm x", "ls # rm", "A=1 ls", "ls \\\nrm"),
        *("if a; then b; fi", "ls 1>x", "ls &>x", "ls 'a", "ls &&", "cat <<EOF\nx", "cat <<EOF\nEOFX\nrm x\nEOF"),
    ],
)
def test_the_shortcut_leaves_anything_else_to_the_grammar(line):
    assert by_shortcut(line) == []
