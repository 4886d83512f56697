"""The assignment's search attribute. A run that names one which its namespace lacks fails its task, again and again."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from wallbreak.protocol import labels
from wallbreak.protocol.records import Status

_KEY = SearchAttributeKey.for_keyword(labels.STATE)
_BUILT_IN = SearchAttributeKey.for_keyword_list("TemporalChangeVersion")


def current() -> str | None:
    return workflow.info().typed_search_attributes.get(_KEY)


def put(status: Status) -> None:
    """Only when an activity has just found the attribute registered."""
    workflow.upsert_search_attributes([_KEY.value_set(status.value)])


def left_behind() -> TypedSearchAttributes | None:
    """What the next run starts with: the attribute may have been removed since it was set.

    No attributes at all would mean "the same as now", so a built-in one is given, empty.
    """
    if current() is None:
        return None
    others = [pair for pair in workflow.info().typed_search_attributes if pair.key.name != labels.STATE]
    return TypedSearchAttributes(others or [SearchAttributePair(_BUILT_IN, [])])
