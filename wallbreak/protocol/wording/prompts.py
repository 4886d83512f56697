"""The prompt of a driven attempt. It carries the whole state, since the agent may remember nothing."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.rounds import Output
from wallbreak.protocol.wall import Stage, Tier, Wall
from wallbreak.protocol.wording import to_agent
from wallbreak.protocol.wording.to_agent import join, quoted

_OUTPUT = 2500
_ALL_OUTPUT = 20_000

# The fence is described and never shown, so that an agent that echoes its prompt has not answered.
_BLOCK = "a fenced code block whose language is `wallbreak`, holding one JSON object"
_WAYS_OUT = (
    "Do not suppress, skip or weaken a check. If you need a person, end your reply with "
    f'{_BLOCK} with "need_person": true, your "question" and two "options".'
)


def attempt(state: AssignmentState) -> str:
    brief, drive, agent = state.brief, state.drive, state.agent()
    failing = [check for check in drive.checks if check.exit_code]
    room = min(_OUTPUT, _ALL_OUTPUT // max(1, len(failing)))
    return join(
        brief.goal,
        _terms(brief),
        state.greeting,
        f"This is attempt {drive.attempts + 1}." if drive.attempts else "",
        f"Your last checkpoint:\n{quoted(state.progress)}" if state.progress else "",
        f"Your last attempt ended:\n{quoted(drive.said.text[-1000:])}" if drive.said and drive.said.text else "",
        *(_failure(check, room) for check in failing),
        *agent.mail,
        _wall(agent.wall, brief) if agent.wall else "",
        _WAYS_OUT,
    )


def _terms(brief: Brief) -> str:
    checks = ", ".join(f"`{check if isinstance(check, str) else check.name}`" for check in brief.done)
    done = f"The work is done when these checks pass: {checks}." if checks else "Finish the whole of it."
    return f"{done} Read first: {', '.join(brief.priors)}." if brief.priors else done


def _failure(check: Output, room: int) -> str:
    return f"`{check.name}` fails, with exit code {check.exit_code}:\n{quoted(check.text[-room:])}".strip()


def _wall(wall: Wall, brief: Brief) -> str:
    known = join(to_agent.headline(wall), to_agent.table(wall), to_agent.lessons(wall.lessons))
    if wall.stage is not Stage.TABLE:
        return to_agent.headline(wall) if wall.at_stop else join(known, to_agent.retry(wall))
    then = (
        "Then make that attempt. If it cannot be undone, or touches architecture, governance, the data model or how "
        'the system installs or boots, change nothing yet and add "tier": "R2": a person rules on it first.'
        if wall.tier is Tier.R1
        else f"Change nothing yet: this wall is {wall.tier}, so a person rules on your plan first."
    )
    return join(known, f"Stop and think. Your reply must have {_BLOCK} with:\n{to_agent.asked_for(brief)}", then)
