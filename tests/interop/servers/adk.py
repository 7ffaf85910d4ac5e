"""An agent of Google's ADK. Its scripted model thinks aloud, calls a function, and then answers: in pieces, and whole."""

from urllib.parse import urlsplit

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import Content, Part
from hosting import serve


def shout(text: str) -> str:
    """Puts a text in capitals."""
    return text.upper()


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[-1]
        if last.function_response:
            said = Part(text=f"you said {last.function_response.response['result']}")
            for text in [said.text[:4], said.text[4:]]:
                yield LlmResponse(content=Content(role="model", parts=[Part(text=text)]), partial=True)
        else:
            said = Part.from_function_call(name="shout", args={"text": last.text})
        yield LlmResponse(content=Content(role="model", parts=[Part(text="Let me think.", thought=True), said]))


agent = LlmAgent(name="shouter", description="Shouts.", model=Scripted(model="scripted"), tools=[shout])
serve(lambda url: to_a2a(agent, host="127.0.0.1", port=urlsplit(url).port))
