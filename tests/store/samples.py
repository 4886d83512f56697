"""Records to store."""

from contextlib import contextmanager

from sqlalchemy import create_engine

from wallbreak.protocol.breaks import Break, BreakSignal, Member
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.lessons import Lesson, identified
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Closing, Entry, Incident, RecallQuery, Records, Saved, Summary
from wallbreak.protocol.wall import Retry, Row, Wall

ERROR = "ModuleNotFoundError: No module named 'yaml'"
FIX = Retry(
    next_attempt="Install the PyYAML distribution",
    assumption="The package is named like its module",
    calls=("pip install pyyaml", "pytest -q"),
    worked=True,
)


def summary(id="a", revision=1, state="running", project="shop", at=1):
    brief = Brief(id=id, goal="Fix the loader", project=project)
    return Summary(id=id, revision=revision, brief=brief, state=state, started_at=0, updated_at=at)


def wall(id="a:1", error=ERROR, fingerprint="f1", **fields):
    failure = Digest(id="1", kind="check", summary="pytest -q", failed=True, fingerprint=fingerprint, outcome=error)
    defaults = {
        "assignment": id.partition(":")[0],
        "project": "shop",
        "goal": "Load the warehouse inventory from its manifest",
        "trigger": "repeated_error",
        "evidence": f"pytest -q failed three times: {error}",
        "failure": failure,
        "table": (Row(tried="pip install yaml", result="No matching distribution", why_failed="Wrong name"),),
        "retries": (FIX,),
        "stage": "closed",
        "outcome": "resolved",
        "resolution": "pytest -q passes",
        "opened_at": 100,
        "closed_at": 160,
    }
    return Wall(id=id, **defaults | fields)


def closing(id="a:1", tracked=False, recurrence=2, **fields):
    return Closing(wall=wall(id, **fields), tracked=tracked, recurrence=recurrence, owner="platform")


def question(id="q", assignment="a", topic="escalation", at=1, **fields):
    return Question(id=id, assignment=assignment, topic=topic, to="operator", text="Which?", asked_at=at, **fields)


def entry(id="e", assignment="a", text="noted", at=1):
    return Entry(id=id, assignment=assignment, kind="note", text=text, at=at)


def incident(id="i", reversal=True):
    return Incident(
        id=id, assignment="a", project="shop", reversal=reversal, what="Undid a charge", action="Check", owner="o", at=5
    )


def a_break(id="b", members=("a",), **fields):
    return Break(
        signal=BreakSignal(break_id=id, severity="transient", reason="down", recoverable=True),
        announcer="a",
        spread="loud",
        policy=Policy(),
        announced_at=1,
        members={name: Member(hops=0, deadline=9) for name in members},
        **fields,
    )


def everything(id="a", state="done", at=1):
    return Records(
        summaries=(summary(id, state=state, at=at),),
        saved=(Saved(id=id, revision=1, state={"steps": [1, {"x": None}]}),),
        walls=(wall(f"{id}:0", fingerprint=f"own-{id}"),),
        questions=(question(f"{id}:q", id, closed_at=2),),
        entries=(entry(f"{id}:e", id),),
        breaks=(a_break(f"{id}-b", (id,), state="RESUMED"),),
    )


def lesson(problem=ERROR, fix="pip install pyyaml", project="shop", **fields):
    return identified(Lesson(id="", problem=problem, fix=fix, project=project, origin="assignment a", **fields))


def recalled(store, text, project="shop", **fields):
    return [each.id for each in store.recall(RecallQuery(text=text, project=project, **fields))]


@contextmanager
def raw(url):
    """A connection that goes round the store."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        yield connection
    engine.dispose()
