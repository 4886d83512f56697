"""The edge: where raw calls are redacted, digested and judged, before facts about them go to Temporal."""
