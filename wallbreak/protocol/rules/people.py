"""What people can do: answer a question, and pause, resume, eject or abort."""

from wallbreak.protocol.assignment import AssignmentState, EndedBy
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.gate import ALLOWED, Cause, Reason, Verdict, refuse
from wallbreak.protocol.messages import AskBack, Command, Custody, Dismiss, HostClosed, Overdue, Respond
from wallbreak.protocol.questions import CHOICES, Answer, Decision, Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import approvals, budgets, drive, ending, rollback, walls
from wallbreak.protocol.wall import Outcome, Stage, Wall
from wallbreak.protocol.wording import for_record, to_agent, to_person

PAUSE = "pause"
EJECT = "eject"


def respond(state: AssignmentState, message: Respond) -> Verdict:
    answer = message.answer.but(at=state.now)
    question = state.questions.get(message.question)
    if question is None:
        return refuse(to_person.already_answered(state.answered.get(message.question)), Reason.NOT_OPEN)
    if answer.decision not in CHOICES[question.topic]:
        return refuse(to_person.wrong_choice(question), Reason.NOT_OPEN)
    state.journal("operator", for_record.answer_record(answer), by=answer.by)
    if question.topic is Topic.ROLLBACK:
        rollback.decide(state, question, answer)
    elif question.topic is Topic.BUDGET:
        budgets.decide(state, answer)
    elif wall := walls.find(state, question.about):
        _decide(state, wall, answer, message.digest)
    return ALLOWED


def ask_back(state: AssignmentState, message: AskBack) -> Verdict:
    question = state.questions.get(message.question)
    if not (question and (wall := walls.find(state, question.about)) and wall.stage is Stage.RULING):
        return refuse(to_person.already_answered(state.answered.get(message.question)), Reason.NOT_OPEN)
    state.journal("operator", for_record.asked_back(message), by=message.by)
    state.mail(to_agent.asked_back(message), wall.agent)
    walls.put(state, wall.but(discussed=True))
    return ALLOWED


def dismiss(state: AssignmentState, message: Dismiss) -> Verdict:
    wall = walls.find(state, message.wall)
    if wall is None:
        return refuse(to_person.already_answered(None), Reason.NOT_OPEN)
    answer = message.answer.but(decision=Decision.FALSE_ALARM, at=state.now)
    state.journal("operator", for_record.answer_record(answer), by=answer.by)
    _decide(state, wall, answer, message.digest)
    return ALLOWED


def _decide(state: AssignmentState, wall: Wall, answer: Answer, digest: Digest) -> None:
    agent, decision, record = state.agent(wall.agent), answer.decision, for_record.answer_record(answer)
    agent.window.add(digest)
    agent.stop_refusals, agent.refused = 0, ""
    state.partial_stop = False
    state.mail(to_agent.answer(answer), wall.agent)
    drive.answered(state, accept_tree=decision in (Decision.ALLOW_CALL, Decision.FALSE_ALARM))
    match decision:
        case Decision.GUIDE:
            approvals.go_ahead(state, wall, answer)
        case Decision.REJECT:
            walls.reject(state, wall, answer)
        case Decision.ALLOW_CALL | Decision.FALSE_ALARM:
            # Calling a wall a false alarm approves nothing irreversible, unless that is what the question was about.
            if state.old_rules or not wall.hazards or decision is Decision.ALLOW_CALL or wall.stage is Stage.RULING:
                wall = approvals.grant(state, wall)
                if wall.refused:
                    approvals.allow_once(agent, wall.refused.call)
            outcome = Outcome.ALLOWED if decision is Decision.ALLOW_CALL else Outcome.FALSE_ALARM
            walls.close(state, wall, outcome, record, answer)
        case Decision.ALLOW_STOP:
            walls.close(state, wall, Outcome.HANDED_OFF, record, answer)
            agent.may_stop = True
            if not wall.agent and not state.questions:
                ending.end(state, Status.HANDED_OFF, record, partial=True)
        case _:
            walls.close(state, wall, Outcome.ABORTED, record, answer)
            ending.end(state, Status.FAILED, record)


def overdue(state: AssignmentState, message: Overdue) -> Verdict:
    """An unanswered question goes to the operator, and then comes up again and again."""
    if question := state.questions.get(message.question):
        question = question.but(
            revision=question.revision + 1, to=state.policy.operator, reminders=question.reminders + 1
        )
        state.questions[question.id] = state.unsaved.questions[question.id] = question
    return ALLOWED


def command(state: AssignmentState, message: Command) -> Verdict:
    record = for_record.command_record(message)
    if message.action == "resume":
        if state.ledger.stopped and not state.holds.keys() & {PAUSE, EJECT}:
            budgets.decide(state, Answer(decision=Decision.RESUME, text=message.reason, by=message.by, at=state.now))
        elif not (state.holds.keys() & {PAUSE, EJECT} or state.ended_as in (Status.FAILED, Status.EJECTED)):
            return refuse(to_person.nothing_to_resume(state.gate()), Reason.NOT_OPEN)
        state.holds.pop(PAUSE, None)
        state.holds.pop(EJECT, None)
        if state.ended_as in (Status.FAILED, Status.EJECTED):
            state.ended_as, state.ended_by = Status.HANDED_OFF, EndedBy.DECISION
            ending.revive(state)
        state.reason = state.reason if state.ended_as else ""
    elif state.ended_as in (Status.DONE, Status.FAILED):
        return refuse(to_person.has_ended(state.gate()), Reason.ENDED)
    elif message.action == "pause":
        ending.revive(state)
        state.hold(PAUSE, Cause.PAUSE, record)
    elif message.action == "eject":
        state.hold(EJECT, Cause.EJECTION, record)
        eject(state, record)
    else:
        ending.end(state, Status.FAILED, record)
    state.journal("operator", record, by=message.by)
    return ALLOWED


def host_closed(state: AssignmentState, message: HostClosed) -> Verdict:
    """Nothing is left to pause, and an end that the assignment had already reached stands."""
    state.holds.pop(PAUSE, None)
    if not state.status.ended or state.ended_by is EndedBy.IDLENESS:
        unsolved = state.walls or (not state.old_rules and any(agent.left_open for agent in state.agents.values()))
        ending.close_walls(state, Outcome.UNRESOLVED, message.reason)
        status = Status.FAILED if not message.completed else Status.HANDED_OFF if unsolved else Status.DONE
        ending.end(state, status, message.reason, by=EndedBy.HOST_CLOSED)
    return ALLOWED


def eject(state: AssignmentState, reason: str) -> None:
    ending.close_walls(state, Outcome.ABORTED, reason)
    ending.give_back(state, Custody.RETURNED, reason)
    if state.status is Status.EJECTED:
        state.reason, state.ended_by = reason, EndedBy.DECISION
