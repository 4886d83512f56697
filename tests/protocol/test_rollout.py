"""The comparison of the enforced and the observed. `benchmarks.rollout` gives the rates over many more fleets."""

import pytest

from tests.protocol.fleets import differences, fleet
from wallbreak.protocol.live_policy import Group
from wallbreak.protocol.records import Status
from wallbreak.protocol.rollout import RISK, Result, Sample, compare
from wallbreak.protocol.spend import Spend
from wallbreak.protocol.wording import live_policy as wording


def contrast(samples, metric):
    return next(it for it in compare(samples).contrasts if it.metric == metric)


def test_a_planted_effect_is_found_in_its_measures_and_in_no_other():
    for seed in range(5):
        assert differences(fleet(seed, 1500, more_done=0.15)) == {"done": Result.HIGHER}
        cheaper = dict.fromkeys(("steps", "tokens", "cost", "seconds"), Result.LOWER)
        assert differences(fleet(seed, 3000, cost=0.5)) == cheaper


def test_the_interval_holds_the_planted_effect():
    for seed in range(20):
        low, high = contrast(fleet(seed, 600, more_done=-0.2), "done").interval
        assert low < -0.2 < high < low + 0.3


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_no_effect_is_found_where_there_is_none_however_often_one_looks(share):
    fleets = (list(fleet(seed, 500, share)) for seed in range(100))
    alarms = sum(any(differences(samples[:size]) for size in range(100, 501, 100)) for samples in fleets)
    assert alarms <= RISK * 100


def test_a_share_that_grew_while_the_work_got_harder_is_no_effect():
    samples = [*fleet(1, 1000, 0.1, done=0.9), *fleet(2, 1000, 0.9, done=0.3)]
    assert differences(samples) == {}
    pooled = [it.but(draw=it.draw.but(share=0.5)) for it in samples]
    assert differences(pooled) == {"done": Result.LOWER}


def test_delegating_the_same_work_is_no_effect():
    whole, split = list(fleet(1, 600)), []
    for it in whole:
        if it.draw.group is Group.ENFORCED:
            part = Sample(first=it.first, state=Status.FAILED, spent=it.spent, asked=it.asked)
            split += [part, it.but(spent=Spend(), asked=0)]
        else:
            split.append(it)
    stray = Sample(first="from before the roll-out", state=Status.DONE, spent=Spend(steps=10**6))
    assert compare([*split, stray]) == compare(whole)


def test_work_that_waits_for_a_person_is_neither_dropped_nor_taken_for_failed():
    def held(it):
        return it.but(state=Status.WAITING) if it.draw.group is Group.ENFORCED and it.spent.steps > 20 else it

    samples = list(map(held, fleet(1, 1000)))
    assert contrast(samples, "done").result is Result.PENDING
    ended = [it.but(state=Status.FAILED) if it.state is Status.WAITING else it for it in samples]
    assert differences(ended) == {"done": Result.LOWER}
    assert "and 0 observed wait for a person" in " ".join(wording.notes(compare(samples)))


@pytest.mark.parametrize(("size", "share"), [(0, 0.5), (1, 0.5), (40, 0.5), (500, 0.02), (500, 0)])
def test_a_small_group_is_too_few_to_tell_even_with_a_huge_effect(size, share):
    found = compare(fleet(1, size, share, done=0, more_done=1))
    assert {(it.result, it.interval) for it in found.contrasts} == {(Result.TOO_FEW, None)}
    assert wording.row(found.contrasts[0])[-1] == "too few to tell"


def test_tokens_that_nobody_reported_are_not_taken_for_zero():
    samples = [it.but(spent=it.spent.but(tokens=0)) for it in fleet(1, 200)]
    assert contrast(samples, "tokens").enforced is None


def test_what_has_not_happened_yet_is_not_ruled_out():
    low, high = contrast(fleet(1, 100, done=1), "done").interval
    assert low < -0.05 < 0.05 < high
