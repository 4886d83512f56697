from wallbreak.coding.dialects.clients import parsed as _parsed  # noqa: F401
