"""`wallbreak show`."""

from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from wallbreak.cli import session, states
from wallbreak.cli.inbox import question_panel
from wallbreak.cli.output import JsonOption, console, line, plain, print_json
from wallbreak.edge.operator import Operator
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.details import Details
from wallbreak.protocol.undo import Fate, net
from wallbreak.protocol.wall import Basis, Outcome, Wall
from wallbreak.protocol.wording import rollbacks, spending, to_person

_JOURNAL = 15


def show(id: session.IdArgument, as_json: JsonOption = False) -> None:
    details = session.operate(lambda operator: _previewed(operator, id))
    if as_json:
        print_json(details)
    else:
        console().print(*_parts(details), sep="\n")


async def _previewed(operator: Operator, id: str) -> Details:
    """With what a rollback would do to each file as it is now."""
    details = await operator.show(id)
    plan = {entry.id: entry for entry in await operator.plan(id)} if any(it.owed for it in details.undo) else {}
    return details.but(undo=tuple(plan.get(entry.id, entry) for entry in details.undo))


def _parts(it: Details) -> Iterator[RenderableType]:
    brief, undo = it.brief, [entry for entry in reversed(it.undo) if entry.fate is not Fate.VOID]
    facts = {
        "Goal": brief.goal,
        "Done when": ", ".join(check if isinstance(check, str) else check.name for check in brief.done),
        "Work": f"{it.steps} steps" + (f" in {it.attempts} attempts" if brief.attempts else ""),
        **it.account,
        "Mode": it.mode_in_words,
        "Lane": brief.lane,
        "Partners": ", ".join(brief.partners),
        "Depends on": ", ".join(brief.depends_on),
        "Delegated": ", ".join(f"{name} ({part.custody})" for name, part in it.parts.items()),
        "Undo log": "\n".join(f"{entry.summary} ({entry.fate})" for entry in undo[:_JOURNAL]),
        "A rollback would": "\n".join(rollbacks.summed([entry for entry in undo if entry.owed])),
        "Last rollback": _last_rollback(it),
        "Receipt": "\n".join(map(str, it.receipt)),
        "Wallbreak failed": "\n".join(map(to_person.fault_tally, it.faults)),
        "Postmortems": ", ".join(f"{one.id} ({', '.join(one.reasons)})" for one in it.postmortems),
        "Note": "" if it.live else "Temporal did not answer, so this is the stored record.",
    }
    held = Group(*(line(hold.reason) for hold in it.holds))
    yield Group(
        Text.assemble(line(it.id, "bold"), " is ", states.coloured(it.state), ". ", line(it.reason)),
        held,
        _rows(list(facts.items())),
    )
    yield from map(_wall_panel, it.walls)
    yield from map(_break, it.breaks)
    if it.journal:
        entries = [(entry.kind, _with_diff(entry.text, entry.diff)) for entry in it.journal[-_JOURNAL:]]
        title = "Journal" if len(it.journal) <= _JOURNAL else f"Journal, the last {_JOURNAL} entries"
        yield Panel(_rows(entries), title=title, title_align="left", border_style="dim")
    yield from (question_panel(question) for question in it.questions if question.closed_at is None)


def _last_rollback(it: Details) -> str:
    if it.rollback is None:
        return ""
    undone = (entry for entry in reversed(it.undo) if entry.fate is Fate.UNDONE and entry.rollback == it.rollback.id)
    return "\n".join((*rollbacks.file_lines(net(entry.footprint for entry in undone)), rollbacks.report(it.rollback)))


def _wall_panel(wall: Wall) -> Panel:
    headings = ("Tried", "Result", "Why it failed", "Next attempt")
    cells = [
        (_with_diff(row.tried, row.diff), row.result, row.why_failed, row.next_attempt)
        for row in wall.table
        if not row.stock or row.why_failed
    ]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    table = Table(*(Column(headings[index], overflow="fold") for index in used), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in cells:
        table.add_row(*(plain(row[index]) for index in used))
    notes = [("Also", f"{found.trigger}: {found.evidence}") for found in wall.joined]
    notes += [("Review", str(opinion)) for opinion in wall.opinions]
    notes += [("Spent by then", spending.spent(wall.spent))] if wall.spent else []
    notes += [("Recalled", lesson.text) for lesson in wall.lessons or ()]
    for retry in wall.retries:
        guidance = f"{retry.guided_by}: {retry.next_attempt}" if retry.guided_by else ""
        quote = f'"{retry.quote}" ({retry.prior})' if retry.prior else ""
        notes += [("Guidance", guidance), ("Prior", quote), ("Assumption", retry.assumption)]
        notes += [("Changed", _with_diff("", retry.diff)), ("Evidence", retry.evidence)]
    if not (wall.retries and wall.retries[-1].evidence == wall.resolution):
        notes.append(("Ended", wall.resolution))
    kind = wall.heading if wall.declared or wall.basis is not Basis.FINDING else wall.trigger
    title = line(f"Wall {wall.id} · {kind} · {wall.tier} · {wall.outcome or wall.stage}")
    colour = "green" if wall.outcome is Outcome.RESOLVED else "dim" if wall.outcome else "yellow"
    return Panel(
        Group(plain(wall.evidence), *([table] if cells else []), _rows(notes)),
        title=title,
        title_align="left",
        border_style=colour,
    )


def _break(it: Break) -> Panel:
    rows = [("Reason", it.signal.reason)]
    for name, member in it.members.items():
        answer = "had ended" if member.ended else f"ACK, {member.proposal}" if member.proposal else "silent"
        rows.append((name, answer + (", rolled back" if member.rolled_back and member.links else "")))
    title = line(f"BREAK {it.id} · {it.signal.severity} · {it.state}")
    return Panel(_rows(rows), title=title, title_align="left", border_style="dim" if it.over else "red")


def _with_diff(text: str, diff: str) -> str:
    return "\n".join(filter(None, (text, *(each.removeprefix("@") for each in diff.split("\n")))))


def _rows(rows: list[tuple[str, str]]) -> Table:
    grid = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for label, text in rows:
        if text:
            grid.add_row(line(label), plain(text))
    return grid
