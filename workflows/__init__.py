"""The release pipeline's workflows.

`release.ReleaseWorkflow` is the only one that the pipeline writes. The others are Wallbreak's own, and the plugin in
`worker.py` serves them:

    wallbreak.assignment   wallbreak/workflows/assignment.py     the gate, the attempts and the undo log
    wallbreak.round        wallbreak/workflows/round.py          its child: one attempt, then the done checks
    wallbreak.wall_break   wallbreak/workflows/wall_break.py     its child, one for each wall
    wallbreak.break        wallbreak/workflows/break_signal.py   its child, one for each BREAK
"""
