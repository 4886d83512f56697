import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wallbreak.detect.changes import edits as tables
from wallbreak.detect.changes.edits import changes
from wallbreak.protocol.steps import Call

DIFF = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n keep\n-old\n+new\n"
CODEX = "*** Begin Patch\n*** Update File: a.py\n@@ def f\n keep\n-old\n+new\n*** End Patch"
HUNK = [("a.py", "keep\nold\n", "keep\nnew\n")]
SWAP = [("a.py", "old", "new")]
GONE = [("a.py", None, None)]
MOVED = [*GONE, ("b.py", None, "")]


def seen(tool, args):
    return [(change.path, change.before, change.after) for change in changes(Call(tool=tool, args=args))]


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        *(("Edit", {key: "a.py", "old_string": "old", "new_string": "new"}, SWAP) for key in tables.PATH_KEYS),
        *(("replace", {"path": "a.py", old: "old", new: "new"}, SWAP) for old, new in tables.SWAP_KEYS),
        *(("MultiEdit", {"path": "a.py", key: [{"old": "old", "new": "new"}]}, SWAP) for key in tables.LIST_KEYS),
        *(("Write", {"path": "a.py", key: "x"}, [("a.py", None, "x")]) for key in tables.WHOLE_KEYS),
        *(("edit_file", {"path": "a.py", key: "x"}, [("a.py", None, "x")]) for key in tables.PART_KEYS),
        *(("str_replace_editor", {"path": "a.py", key: "x"}, [("a.py", "", "x")]) for key in tables.INSERT_KEYS),
        *(("apply_patch", {key: CODEX}, HUNK) for key in tables.PATCH_KEYS),
        ("apply_patch", CODEX.replace("\n", "\r\n"), HUNK),
        ("apply_patch", "*** Add File: b.py\n+x\n*** Delete File: a.py\n", [("b.py", "", "x\n"), *GONE]),
        ("apply_patch", "*** Update File: a.py\n*** Move to: b.py\n", MOVED),
        ("apply_patch", {"operation": {"type": "delete_file", "path": "a.py"}}, GONE),
        ("apply_diff", {"diff": DIFF}, HUNK),
        ("apply_diff", {"diff": "--- a/a.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"}, [("a.py", "x\n", None)]),
        ("apply_diff", {"path": "a", "diff": "<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE"}, [("a", "x\n", "y\n")]),
        ("Edit", '{"path": "a.py", "old": "old", "new": "new"}', SWAP),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, [("a.py", "", "x")]),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, []),
        ("edit", {"command": "edit 3:4\nx\nend_of_edit"}, [("", None, "x\n")]),
        ("create", {"command": "create a.py"}, [("a.py", "", "")]),
        ("Delete", {"path": "a.py"}, GONE),
        ("mcp__fs__move_file", {"source": "a.py", "destination": "b.py"}, MOVED),
        ("shell", {"command": ["apply_patch", CODEX]}, HUNK),
        ("Read", {"file_path": "a.py"}, []),
        ("create_ticket", {"content": "x"}, []),
    ],
)
def test_a_tool_call_shows_what_it_would_write(tool, args, expected):
    assert seen(tool, args) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sed -i 's/old/new/g' a.py", SWAP),
        ("sed -i '' -e 's|old|new|' a.py", SWAP),
        ("perl -pi -e 's/old/new/' a.py", SWAP),
        (r"sed -Ei 's/^(def f)\(/# \1(/' a.py", [("a.py", "def f(", "# def f(")]),
        ("sed -i '/assert x/s/^/# /' a.py", [("a.py", "assert x", "# assert x")]),
        ("sed -i 's/call()/& # note/' a.py", [("a.py", "call()", "call() # note")]),
        ("sed -i '/old/d;3d' a.py", [("a.py", "old", ""), ("a.py", None, "")]),
        (r"sed -i '/old/i\new' a.py", [("a.py", "old", "new\nold")]),
        ("perl -ni -e 'print unless /old/' a.py", [("a.py", "old", "")]),
        ("sed -n '/old/p' a.py", []),
        ("cd src && cat > a.py <<'EOF'\nx\nEOF", [("src/a.py", None, "x\n")]),
        ("echo x >> a.py", [("a.py", "", "x\n")]),
        (r"printf '%s\n' x y | tee a.py", [("a.py", None, "x\ny\n")]),
        ("echo x > /dev/null", []),
        ("git rm -f a.py", GONE),
        ("find . -name a.py -delete", [("./a.py", None, None)]),
        ("mv a.py b.py", MOVED),
        (f"git apply <<'EOF'\n{DIFF}EOF", HUNK),
        (f"git apply --check <<'EOF'\n{DIFF}EOF", []),
        (f"cat > p <<'EOF'\n{DIFF}EOF\npatch -p1 < p", [("p", None, DIFF), *HUNK]),
        ("python - <<'EOF'\np = Path('a.py')\np.write_text(p.read_text().replace('old', 'new'))\nEOF", SWAP),
        ("python3 -c \"s = open('a.py').read().replace('old', 'new'); open('a.py', 'w').write(s)\"", SWAP),
        ("python -c \"import os; os.remove('a.py')\"", GONE),
        ("python -c \"sys.stdout.write(open('a.py').read().replace('old', 'new'))\"", []),
        ("node -e \"fs.writeFileSync('a.js', 'x')\"", [("a.js", None, "x")]),
    ],
)
def test_a_shell_line_shows_what_it_would_write(line, expected):
    assert seen("bash", {"command": line}) == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(["sed -i", "perl -pi -e", "find", "mv", "printf", "python -c", "patch", "tee", "git"]),
    st.lists(st.sampled_from([*"s/\\'(&$d >|-", "-name", "write(", " a.py"])),
)
def test_a_broken_command_names_only_text_as_a_path(program, pieces):
    assert all(isinstance(path, str) for path, _, _ in seen("bash", {"command": f"{program} {''.join(pieces)}"}))
