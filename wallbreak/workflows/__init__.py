"""The workflows. They run the protocol and nothing else: no detection, no judgement of text, no store.

They are registered with `sandboxed=False`, so that they run and replay the same under any host's sandbox settings.
All that they call is in `wallbreak.protocol`, which has no clock and no I/O.
"""
