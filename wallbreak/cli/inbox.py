"""`wallbreak inbox` and `wallbreak answer`."""

from typing import Annotated

import typer
from rich.console import Group
from rich.panel import Panel

from wallbreak.cli import session, states
from wallbreak.cli.output import JsonOption, console, line, plain, print_json, print_result, print_warning
from wallbreak.detect.walls.prevention import Prevention, suggest
from wallbreak.edge.operator import Operator, as_kept
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.protocol.questions import CHOICES, Decision, Question
from wallbreak.protocol.wording import to_person


def inbox(
    to: Annotated[str | None, typer.Option(help="Only what is addressed to this person.")] = None,
    as_json: JsonOption = False,
) -> None:
    questions = [one for one in session.operate(lambda operator: operator.inbox()) if to in (None, one.to)]
    if as_json:
        print_json(questions)
    else:
        console().print(*map(question_panel, questions) if questions else ["Nothing waits for a person."])


def question_panel(question: Question) -> Panel:
    first = CHOICES[question.topic][0]
    # After a launcher was killed, a retry only asks again, so it must not look like the usual answer.
    examples = {Decision.GUIDE: '"GUIDANCE"', Decision.RETRY: "[--undo|--skip|--retry]"}
    example = examples.get(first, f"--{first}")
    how = line(f"wallbreak answer {question.id} {example}", "bold")
    choices = line(f"It takes: {to_person.flags(question)}.", "dim")
    title = line(f"{question.assignment} · {question.topic} for {question.to} · {states.age(question.asked_at)} ago")
    return Panel(Group(plain(question.text), "", how, choices), title=title, title_align="left", border_style="magenta")


def _flag(name: str, meaning: str) -> object:
    return typer.Option(name, help=meaning, rich_help_panel="Decisions")


def answer(
    id: Annotated[str, typer.Argument(metavar="ID", help="A question, or the assignment that asks it.")],
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="Guidance, or a comment on the decision.")] = "",
    reject: Annotated[bool, _flag("--reject", "Turn the plan down, and ask for another.")] = False,
    allow_call: Annotated[bool, _flag("--allow-call", "Let the refused call or change through, once.")] = False,
    allow_stop: Annotated[bool, _flag("--allow-stop", "Let the agent stop with the work open.")] = False,
    false_alarm: Annotated[bool, _flag("--false-alarm", "Release a wall that was none, even unescalated.")] = False,
    abort: Annotated[bool, _flag("--abort", "End the assignment as failed.")] = False,
    resume: Annotated[bool, _flag("--resume", "Resume after a BREAK, or give more budget.")] = False,
    rollback: Annotated[bool, _flag("--rollback", "Roll back after a BREAK.")] = False,
    retry: Annotated[bool, _flag("--retry", "Try the inverse again.")] = False,
    undo: Annotated[bool, _flag("--undo", "Undo it anyway. Files in the way are set aside.")] = False,
    skip: Annotated[bool, _flag("--skip", "Leave this entry, and go on with the rollback.")] = False,
    dismiss: Annotated[bool, _flag("--dismiss", "Take a notice out of the inbox.")] = False,
    by: Annotated[str | None, typer.Option(help="Who decides. By default your user name.")] = None,
    as_json: JsonOption = False,
) -> None:
    flags = locals()
    chosen = [decision for decision in Decision if flags.get(decision.value)] or [Decision.GUIDE]
    if len(chosen) > 1:
        raise UsageError(f"Choose one decision, not {' and '.join(chosen)}.")
    decision = chosen[0]
    if decision is Decision.FALSE_ALARM:
        _release(id, text, by, as_json)
        return

    async def work(operator: Operator) -> tuple[Question, bool]:
        question = await operator.answer(id, text, decision)
        return question, await _unlaunched(operator, question.assignment)

    question, unlaunched = session.operate(work, by)
    if altered := as_kept(text):
        print_warning(altered)
    decided = {"id": question.id, "decision": question.answer.decision if question.answer else None}
    then = to_person.no_launcher(question.assignment) if unlaunched else ""
    print_result(as_json, decided, f"{to_person.answered(question)} {then}")


async def _unlaunched(operator: Operator, id: str) -> bool:
    try:
        return (await operator.show(id)).unlaunched
    except WallbreakError:
        return False  # The answer has been given, and a notice need not belong to any assignment.


def _release(id: str, text: str, by: str | None, as_json: bool) -> None:
    async def work(operator: Operator) -> tuple[str, Prevention]:
        policy = (await operator.state(id.partition(":")[0])).policy
        wall = await operator.false_alarm(id, text)
        return wall.id, suggest(wall, policy)

    wall, prevention = session.operate(work, by)
    if altered := as_kept(text):
        print_warning(altered)
    if as_json:
        print_json({"id": wall, "decision": Decision.FALSE_ALARM, "prevention": prevention})
        return
    how = f" `wallbreak policy apply {wall}` does that now. In wallbreak.toml, for later assignments:"
    setting = f"{how}\n\n{prevention.toml}" if prevention.toml else ""
    console().print(plain(f"Released {wall} as a false alarm.\n{prevention.why}{setting}"), soft_wrap=True)
