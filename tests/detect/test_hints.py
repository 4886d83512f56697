import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wallbreak.detect.steps import failures
from wallbreak.detect.text.hints import Hints, HintTable

ROWS = {"late": ("bc",), "early": ("ab", "●"), "always": ("",), "inside": ("b",)}


@settings(derandomize=True, deadline=None)
@given(st.text("abc ●\ud800", max_size=8), st.sampled_from([0, 10_000]))
def test_hints_are_found_as_substrings_are_even_where_they_overlap(text, padding):
    text = " " * padding + text
    assert HintTable(ROWS).rows_in(text) == [row for row, words in ROWS.items() if any(w in text for w in words)]
    assert Hints("ab", "●").any_in(text) == ("ab" in text or "●" in text)


@pytest.mark.parametrize(
    ("patterns", "cues"),
    [
        (failures.MISSING, failures.MISSING_CUES),
        (failures.TRANSIENT, failures.TRANSIENT_CUES),
        (failures.REFUSALS, failures.REFUSAL_CUES),
    ],
    ids=["missing", "transient", "refusals"],
)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data())
def test_cues_hide_nothing_that_their_patterns_match(patterns, cues, data):
    # Hypothesis cannot draw from a possessive repeat, and the greedy one matches no less.
    pattern = re.sub(r"(?<=[+*}])\+", "", data.draw(st.sampled_from(list(patterns))))
    assert cues.any_in(data.draw(st.from_regex(pattern.replace(r"\b", ""), fullmatch=True)))
