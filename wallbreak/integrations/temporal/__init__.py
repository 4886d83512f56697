"""Adapters for agents that run in a workflow, through Temporal's own integrations. Each stands on `AgentLoop`."""
