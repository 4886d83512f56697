"""The record of changes of policy, and the roll-out's figures, on both databases."""

from concurrent.futures import ThreadPoolExecutor

from tests.store.samples import summary
from wallbreak.protocol.live_policy import Draw, Group, PolicyChange
from wallbreak.protocol.records import Records
from wallbreak.protocol.spend import Spend


def change(id, at=1000, **scope):
    return PolicyChange(id=id, settings={"operator": id}, by="dana", at=at, **scope)


def test_a_change_that_is_recorded_again_does_not_undo_its_taking_back(store):
    made = store.policy_changes.record(change("c-1"))
    taken_back = store.policy_changes.record(change("c-1").but(settings={}, taken_back_by="lee", taken_back_at=1000))
    assert (taken_back.settings, taken_back.revision) == (made.settings, made.revision + 1)
    assert store.policy_changes.record(change("c-1")) == taken_back
    assert store.policy_changes.overrides(summary().brief).settings == {}


def test_changes_made_at_once_each_get_their_own_revision(store):
    store.policy_changes.all()
    with ThreadPoolExecutor(4) as threads:
        made = list(threads.map(store.policy_changes.record, [change(f"c-{n}") for n in range(12)]))
    assert len({it.revision for it in made}) == 12


def test_a_change_covers_only_its_project_or_its_assignment_and_parts(store):
    store.policy_changes.record(change("for-shop", project="shop"))
    store.policy_changes.record(change("for-a", at=1001, assignment="a"))
    first = summary("a").brief
    briefs = [first, first.handed_down(summary("a.1").brief), summary("ab").brief, summary("b", project="farm").brief]
    found = [store.policy_changes.overrides(brief) for brief in briefs]
    assert [it and it.settings["operator"] for it in found] == ["for-a", "for-a", "for-shop", None]


def test_a_change_goes_to_open_assignments_and_those_that_have_just_ended(store):
    ended = summary("just", state="done", at=990), summary("long-ago", state="done")
    store.save(Records(summaries=(summary("open"), summary("other", project="farm"), *ended)))

    def audience(after="", **scope):
        return [it.id for it in store.policy_changes.audience(change("c-1", **scope), after, 10)]

    assert audience() == ["just", "open", "other"]
    assert audience("just", project="shop") == ["open"]
    assert audience(assignment="long-ago") == ["long-ago"]


def test_the_roll_out_adds_a_part_to_its_delegator_and_leaves_out_other_work(store):
    first, second = (
        summary(group, state="done").but(draw=Draw(group=group, share=0.5), spent=Spend(steps=10)) for group in Group
    )
    part = summary("part").but(spent=Spend(steps=5))
    part = part.but(brief=first.brief.handed_down(part.brief.but(delegator=first.id)))
    store.save(Records(summaries=(first, second, part, summary("earlier"))))
    steps = store.policy_changes.rollout().contrasts[1]
    assert (steps.metric, steps.enforced, steps.observed) == ("steps", 15, 10)
    assert store.policy_changes.rollout(project="farm").empty
    assert store.policy_changes.rollout(since=5).empty
