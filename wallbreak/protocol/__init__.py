"""Models, policy, state tables and messages. Pure: no I/O, no clock, no Temporal, no judgement of text."""
