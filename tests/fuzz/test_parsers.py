"""A short, seeded run of every target. `python -m tests.fuzz` runs one for longer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.mutation import mutated
from tests.fuzz.samples import SAMPLES
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=25)
@given(random=st.randoms(use_true_random=True))
def test_a_parser_takes_whatever_a_valid_sample_mutates_into(name, random):
    data = random.choice(SAMPLES[name])
    for _ in range(random.randint(1, 4)):
        data = mutated(data, SAMPLES[name], random)
    TARGETS[name](data)
