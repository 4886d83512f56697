"""What a run prints at its end."""

from collections import Counter
from itertools import groupby, islice

_SHOWN = 20
"""Violations of each rule."""


def text(ledger, found, endings, violations):
    entries, records = ledger.read(), found.records.values()
    kinds = Counter(entry.kind for entry in entries)
    faults = Counter(fault.what for fault in ledger.read("fault"))
    questions = Counter(question.topic for record in records for question in record.questions)
    breaks = Counter(state for _, state in {it for record in records for it in record.breaks})
    undone = len({entry.name for entry in ledger.read("undone")})
    acknowledged = sum(len(entry.names) for entry in ledger.read("acknowledged"))
    rows = {
        "Faults": f"{kinds['fault']} in {entries[-1].at - entries[0].at:.0f} s: {_listed(faults)}",
        "Assignments": f"{kinds['began']}: {_listed(Counter(record.state for record in records))}",
        "Sent": f"{kinds['step']} steps and {kinds['note']} notes, {acknowledged} of them acknowledged",
        "Sent again": f"{kinds['redelivered']} spool files",
        "Attempts": kinds["attempt"],
        "Walls": _listed(Counter(outcome for record in records for outcome in record.walls.values())),
        "Questions": f"{_listed(questions)}; the webhook got {kinds['delivered']} messages",
        "BREAKs": _listed(breaks),
        "Effects": f"{kinds['effect']}, of which {undone} undone; {kinds['undone'] - undone} inverses ran again",
        "Workflow runs": _listed(endings),
        "Violations": len(violations),
    }
    shown = [it for _, of_rule in groupby(violations, lambda it: it[0]) for it in islice(of_rule, _SHOWN)]
    lines = [f"{name:<14} {value}" for name, value in rows.items()]
    return "\n".join([*lines, *(f"  {rule}: {line}" for rule, line in shown)])


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"
