"""The table in docs/limits.md has the code's own numbers."""

import re
from pathlib import Path

from wallbreak import hook
from wallbreak.coding.gateway import tree_watch
from wallbreak.detect import conduct
from wallbreak.detect.commands import shell
from wallbreak.detect.silencing import grading
from wallbreak.detect.text import noise
from wallbreak.detect.walls import consent
from wallbreak.edge import client, judge, link, policy_changes, rate
from wallbreak.protocol import assignment, brief, consensus, limits, undo
from wallbreak.protocol.rules import coordination, walls
from wallbreak.snapshots import files, worktree


def most(field):
    return brief.Brief.model_fields[field].metadata[0].max_length


CODE = {
    "Text in a result, or in a call's arguments": [limits.MAX_TEXT],
    "Values in a result or in arguments": [limits.MAX_VALUES],
    "Nesting of a result or of arguments": [limits.MAX_DEPTH],
    "Search for errors in a result": [noise.EDGE],
    "A command line": [shell.MAX_SYNTAX, shell.MAX_PUNCTUATION],
    "Edits of one call": [limits.MAX_EDITS, limits.MAX_EDIT, grading.ONE_CALL],
    "A tool's name, a lane, a surface": [limits.MAX_NAME],
    "Goal": [brief.MAX_GOAL],
    "A change of policy": [policy_changes._MOST],
    "Done checks": [most("done"), limits.MAX_COMMAND],
    "Priors": [most("priors"), judge.PRIOR],
    "Partners, and dependencies": [brief.MAX_PARTNERS],
    "All terms of an assignment, with its policy": [limits.MAX_TERMS],
    "Members of one BREAK": [consensus.MAX_MEMBERS],
    "Undo entries": [undo.MAX_ENTRIES],
    "An inverse's arguments": [undo.MAX_ARGS],
    "A file in `writing`": [files.MAX_BYTES],
    "A working tree": [worktree.MAX_FILES, worktree.MAX_BYTES],
    "A folder outside git, with hooks": [tree_watch._MAX_COPIED],
    "Sub-agents remembered, with the main agent": [assignment.MAX_AGENTS],
    "Open walls": [walls.MAX_OPEN],
    "Delegated parts that are out; depth of delegation": [coordination.MAX_PARTS, coordination.MAX_DEPTH],
    "A yes in conversation": [consent._LONGEST_YES],
    "Lines of a receipt; changed files read for it": [conduct.REMARKS, client._CHANGES],
    "`AGENTS.md` and `CLAUDE.md`": [judge._INSTRUCTIONS],
    "Rate of journal entries, BREAKs and delegations": [rate.PER_MINUTE],
    "Messages waiting in memory during an outage": [link.MAX_HELD],
    "A journal entry; a field of `stuck` or of a handoff": [judge.ENTRY, judge.CELL],
    "A reply block": [limits.MAX_BLOCK],
    "A hook's event": [hook.MAX_EVENT],
    "A string in such an event": [hook.MAX_STRING],
    "An MCP call": [hook.MAX_EVENT],
    "A transcript's line or document": [limits.MAX_RECORD, limits.MAX_RECORD_KEPT, limits.MAX_RECORD_VALUES],
    "Blank or broken lines in a row in a transcript": [limits.MAX_UNREAD_LINES],
}


def test_each_row_of_the_table_has_the_codes_numbers():
    table = (Path(__file__).parents[2] / "docs/limits.md").read_text().partition("|---|\n")[2].partition("\n\n")[0]
    rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    stated = {of: [int(number) for number in re.findall(r"\d+", limit.replace(",", ""))] for of, limit, _ in rows}
    assert stated == CODE
