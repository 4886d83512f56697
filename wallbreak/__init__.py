"""Wallbreak keeps long-running agents from looping, silencing a failing check, or stopping early."""
