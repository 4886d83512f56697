"""Google's Agent Development Kit."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from google.adk.agents import LlmAgent
    from google.adk.runners import InMemoryRunner
    from google.genai import types
    from temporalio.google_adk import GoogleAdkPlugin, TemporalModel
    from temporalio.google_adk.workflow import activity_as_tool

    from tests.embedded import world


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        tools = [activity_as_tool(tool, **world.LONG) for tool in world.TOOLS]
        agent = LlmAgent(name="coder", model=TemporalModel("scripted", world.LONG), tools=tools)
        runner = InMemoryRunner(agent)
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
        message = types.Content(role="user", parts=[types.Part(text=prompt)])
        events = [it async for it in runner.run_async(user_id="user", session_id=session.id, new_message=message)]
        (final,) = [event for event in events if event.is_final_response()]
        return final.content.parts[0].text


def setup():
    from google.adk.models import BaseLlm, LLMRegistry, LlmResponse

    def text(part):
        return "\n".join(map(str, part.function_response.response.values())) if part.function_response else part.text

    class Scripted(BaseLlm):
        @classmethod
        def supported_models(cls):
            return ["scripted"]

        async def generate_content_async(self, llm_request, stream=False):
            said = [
                ("model" if it.role == "model" else "other", "\n".join(text(part) or "" for part in it.parts))
                for it in llm_request.contents
            ]
            names = [it.name for tool in llm_request.config.tools for it in tool.function_declarations]
            if isinstance(reply := await world.think(said, names), str):
                parts = [types.Part(text=reply)]
            else:
                parts = [types.Part.from_function_call(name=name, args=args) for _, name, args in reply]
            used = {
                "model_version": world.MODEL,
                "usage_metadata": {"prompt_token_count": 1000, "candidates_token_count": 100},
            }
            yield LlmResponse(content=types.Content(role="model", parts=parts), **used)

    LLMRegistry.register(Scripted)
    return [GoogleAdkPlugin()], world.TOOLS
