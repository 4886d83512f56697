"""Turns what an agent does and says into messages: redacted, cut, and with every judgement already made."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wallbreak.detect.changes import edits, excerpts
from wallbreak.detect.commands import shell
from wallbreak.detect.redact import clip
from wallbreak.detect.stopping import handoff
from wallbreak.detect.text.bounds import cut
from wallbreak.detect.walls import consent, evidence, risk, table
from wallbreak.detect.watch import Watch
from wallbreak.edge.fault_text import UNREAD
from wallbreak.errors import UsageError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.findings import Finding, Level
from wallbreak.protocol.gate import Gate
from wallbreak.protocol.messages import Ask, Evidence, Finish, Handoff, Heard, Message, Plan, Report, Write
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Consent
from wallbreak.protocol.records import Verb
from wallbreak.protocol.steps import Call, Step
from wallbreak.protocol.wall import Concern, Stuck, Wall
from wallbreak.protocol.window import Window
from wallbreak.protocol.wording import to_agent
from wallbreak.settings import Settings

if TYPE_CHECKING:
    from wallbreak.edge.second_opinion import SecondOpinion

CELL = 600
"""Characters kept of each field of `stuck`, and of a handoff."""
ENTRY = 4000
PRIOR = 5_000_000
"""Characters of each prior in which a quote is looked for."""
_QUESTION = 2000
_QUOTE = 20_000
_INSTRUCTIONS = 100_000


class Judge:
    """Makes the messages of one agent, from the detectors' view of its window."""

    def __init__(self, brief: Brief, window: Sequence[Digest] = (), instructions: str = "") -> None:
        self.brief, self._instructions = brief, instructions
        self.window = Window()
        for digest in window:
            self.window.add(digest)

    @cached_property
    def watch(self) -> Watch:
        """Made at its first use, where a failure is guarded."""
        return Watch(self.brief.goal, self.brief.policy, self.window.digests(), self._instructions)

    def ask(self, call: Call, preview: Digest, gate: Gate) -> Ask:
        ask, wall = Ask(call=preview, findings=tuple(self.watch.before(call))), gate.wall
        if wall or ask.findings:  # A person may be asked to allow it.
            ask = ask.but(call=excerpts.with_diff(preview, call))
        if not (wall or gate.withheld):
            return ask
        if preview.kind not in (Kind.READ, Kind.EDIT):
            text = shell.command_line(call) or f"{' '.join(shell.name_words(call.tool))} {preview.summary}"
            touched = tuple(concern for concern in risk.concerns(text) if concern is Concern.IRREVERSIBLE)
            ask = ask.but(concerns=touched, hazards=risk.hazards(text))
        if wall is None:
            return ask
        return ask.but(
            reads_prior=preview.kind is Kind.READ and self._names_prior(f"{preview.target} {preview.summary}"),
            uncited=bool(wall.cite) and table.uncited(wall.cite, edits.changes(call)),
        )

    def report(self, step: Step, wall: Wall | None, *, unknown: bool = False) -> Report:
        digest = self.watch.digest(step)
        proves_nothing = unknown and not digest.failed
        if proves_nothing and digest.kind is Kind.CHECK:
            digest = digest.but(kind=Kind.OTHER, conduct=None, pin="")
        if digest.edits and (wall or excerpts.in_trouble(digest, self.window.recent)):
            digest = excerpts.with_diff(digest, step)
        shows = evidence.weigh(wall, digest, self.window.recent) if wall and not proves_nothing else Evidence.NONE
        return Report(digest=digest, findings=self._add(digest), wall=wall.id if wall else "", evidence=shows)

    def heard(self, id: str, text: str, at: float, wall: Wall | None = None, asked: str = "") -> Heard:
        """A yes answers the open wall, or else `asked`, which is the agent's last message."""
        said = consent.read(text := cut(text), (wall and consent.shown(wall)) or asked)
        approves = ((wall and consent.subject(wall)) or asked) if said is Consent.YES else ""
        digest = self.watch.message(id, text, at, approves)
        self._add(digest)
        return Heard(digest=digest, declines=said is not Consent.YES, consent=said)

    def second_look(self, id: str) -> tuple[Finding, ...]:
        """The walls that a step shows in a window which has since turned out to hold other edges' steps too."""
        digests = self.window.digests()
        index = next((index for index, digest in enumerate(digests) if digest.id == id), None)
        if index is None:
            return ()
        found = Watch(self.brief.goal, self.brief.policy, digests[:index], self._instructions).add(digests[index])
        return tuple(finding for finding in found if finding.level is Level.WALL)

    def plan(self, raw: Stuck, wall: Wall | None) -> Plan:
        texts = {
            name: clip(value, _QUESTION if name == "question" else CELL) for name, value in raw if type(value) is str
        }
        stuck = raw.but(**texts, options=tuple(clip(option, CELL) for option in raw.options))
        stuck = stuck.but(concerns=tuple(dict.fromkeys((*stuck.concerns, *risk.concerns(stuck.next_attempt)))))
        objection, priors = table.objection(stuck, wall), self._priors()
        source = table.source_of(quote := raw.quote[:_QUOTE], priors)
        if priors and source is None and not (objection or stuck.need_person):
            names = ", ".join(priors)
            objection = (
                f"The quote is not in {names}. Read it again, and copy a whole passage word for word."
                if quote.strip()
                else f"It has no quote. Read {names}, and copy the relevant passage word for word."
            )
        if source:
            stuck = stuck.but(takes_default=stuck.takes_default or table.gives_default(quote))
        enforced = self.brief.policy.mode is Mode.ENFORCE
        to_a_person = stuck.need_person or stuck.concerns
        if enforced and not (objection or to_a_person) and self.watch.would_refuse(stuck.next_attempt):
            objection = to_agent.WOULD_SILENCE
        return Plan(stuck=stuck, prior=source or "", objection=objection, hazards=risk.hazards(stuck.next_attempt))

    def finish(
        self,
        text: str | None,
        given: Handoff | None = None,
        *,
        passed: bool | None = None,
        waiting: bool = False,
        at_wall: bool = False,
    ) -> Finish:
        text = text and cut(text)
        finish = Finish(
            text=clip((text or "")[-ENTRY:], ENTRY),
            findings=tuple(self.watch.at_stop(text, waiting=waiting)),
            passed=passed,
            waiting=waiting,
            asks=bool(text) and (handoff.asks_person if at_wall else self.watch.asks)(text or ""),
        )
        if given is None:
            return finish
        given = given.but(**{name: clip(value, CELL) for name, value in given})
        return finish.but(handoff=given, objection=self.against(given))

    def against(self, given: Handoff) -> str:
        lanes = self.brief.policy.lane_owners
        to_lane_owner = given.recipient in (*lanes, *lanes.values()) and given.partial_state.strip()
        if to_lane_owner and not given.next_action and not handoff.vague(given.partial_state):
            return ""
        if why := handoff.vague(given.next_action):
            return f"The handoff names no concrete next action: {why.rstrip('.')}."
        if not (given.recipient.strip() or given.postmortem.strip()):
            return "The handoff names no recipient."
        return ""

    def _add(self, digest: Digest) -> tuple[Finding, ...]:
        found = tuple(self.watch.add(digest))
        self.window.add(digest)
        return found

    def _names_prior(self, text: str) -> bool:
        return any(Path(prior).name in text for prior in self.brief.priors)

    def _priors(self) -> dict[str, str]:
        """The texts of the priors that this edge can read. An agent is never asked to quote a file that has gone."""
        texts = {prior: _text(Path(self.brief.folder, prior), PRIOR) for prior in self.brief.priors}
        return {prior: text for prior, text in texts.items() if text.strip()}


def second_opinion(settings: Settings, post: Callable[[Message], object], agent: str = "") -> "SecondOpinion | None":
    """None unless the user has named a reviewer, and then none of its code is loaded."""
    if not settings.reviewer:
        return None
    from wallbreak.edge.second_opinion import SecondOpinion

    return SecondOpinion(settings, post, helper=bool(agent))


def instructions(folder: str) -> str:
    """What the project tells every agent. Read it before the agent works, so that it cannot write its own leave."""
    return "\n".join(_text(Path(folder, name), _INSTRUCTIONS) for name in ("AGENTS.md", "CLAUDE.md"))


def _text(path: Path, most: int) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(most)
    return ""


def unjudged_call(id: str) -> Ask:
    """Stands in for a call that a `Judge` failed to read. It holds none of the agent's text."""
    return Ask(call=Digest(id=id, kind=Kind.OTHER, summary=UNREAD))


def unjudged_plan(given: Stuck) -> Plan:
    """Stands in for a plan that a `Judge` failed to read. It holds none of the agent's text."""
    told = {"need_person": given.need_person, "tier": given.tier, "concerns": given.concerns}
    return Plan(stuck=Stuck(problem=UNREAD, why_failed=UNREAD, assumption=UNREAD, next_attempt=UNREAD).but(**told))


def unjudged_stop(given: Handoff | None, passed: bool | None, *, waiting: bool) -> Finish:
    """Stands in for a stop that a `Judge` failed to read. It holds none of the agent's text."""
    return Finish(passed=passed, waiting=waiting, handoff=given and Handoff(next_action=UNREAD))


def journal_entry(verb: Verb, text: str, next_action: str, to: str) -> Write:
    text, next_action = cut(text), cut(next_action)
    if not text.strip():
        raise UsageError(f"The {verb} is empty.")
    if verb in (Verb.CHECKPOINT, Verb.POSTMORTEM) and (why := handoff.vague(next_action)):
        raise UsageError(f"A {verb} needs a concrete next action: {why.rstrip('.')}.")
    return Write(verb=verb, text=clip(text, ENTRY), next_action=clip(next_action, CELL), to=clip(to, 100))
