"""Changes to rules that a history from before them must replay without. See CONTRIBUTING.md."""

DO_NO_HARM = "do-no-harm"
"""Every change to a rule or a workflow since 0.1.0."""

PATCHES: tuple[str, ...] = (DO_NO_HARM,)
