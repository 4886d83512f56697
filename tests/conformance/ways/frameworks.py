"""Each framework's own agent, with its adapter."""

from tests.adapters import drivers
from tests.conformance.driver import Driver
from tests.support.waiting import until
from wallbreak.errors import OverBudget


class _Framework(Driver):
    conversation = None

    def run(self, goal):
        terms = {"id": self.id, "folder": self.folder, "settings": self.settings, "client": self.stage.client}
        talk = self.conversation(project=self.project, **terms)
        talk.next_move = lambda: self.move(talk.told(-1))
        try:
            talk.say(goal)
        except OverBudget as spent:
            until(lambda id=spent.assignment_id: not self.stage.show(id).over_budget)
            talk.go_on(spent)
        return talk.receipt


class PydanticAI(_Framework):
    conversation = drivers.PydanticAI


class LangChain(_Framework):
    conversation = drivers.LangChain


class LangGraph(_Framework):
    conversation = drivers.LangGraph


class OpenAIAgents(_Framework):
    conversation = drivers.OpenAIAgents


DRIVERS = [PydanticAI, LangChain, LangGraph, OpenAIAgents]
