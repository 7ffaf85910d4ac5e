"""Google's Agent Development Kit, as the caller and as the agent that is called."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

TOKEN = "a-token-for-the-adk"


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
async def conversation(writ, request):
    """`await conversation(skill)` gives a function that says something to it, and returns what the session keeps."""
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {writ.token}"}, trust_env=False) as http:

        async def begin(skill):
            card = f"{writ.url}/skills/{skill}/.well-known/agent-card.json"
            factory = ClientFactory(ClientConfig(streaming=request.param, httpx_client=http))
            runner = InMemoryRunner(RemoteA2aAgent("writ", card, a2a_client_factory=factory))
            session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ann")

            async def say(text):
                message = Content(role="user", parts=[Part(text=text)])
                events = [
                    it async for it in runner.run_async(user_id="ann", session_id=session.id, new_message=message)
                ]
                assert [event.error_message for event in events if event.error_message] == []
                return [part for event in events if event.content and not event.partial for part in event.content.parts]

            return say

        yield begin


def text_of(parts):
    return "".join(part.text for part in parts if part.text and not part.thought)


@pytest.mark.anyio
async def test_it_calls_a_skill_twice_in_one_session(conversation):
    say = await conversation("echo")
    assert [text_of(await say("one")), text_of(await say("two"))] == ["one", "two"]


@pytest.mark.anyio
async def test_it_keeps_all_of_a_prompt_skills_streamed_answer(conversation, prose):
    prose.release.set()
    assert text_of(await (await conversation("prose"))("hi")) == "one two three"


@pytest.mark.anyio
async def test_it_answers_a_skills_question(conversation):
    say = await conversation("loan")
    await say("12000 at 6%")
    assert "531.85" in text_of(await say("24 months"))


def test_its_agent_is_called_and_neither_its_thoughts_nor_its_function_calls_are_the_answer(caller):
    env, folder = {**os.environ, "TOKEN": TOKEN}, Path(__file__).parent / "servers"
    with subprocess.Popen([sys.executable, "adk.py"], cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            caller("secret set key", feed=TOKEN)
            caller(f"peer add adk --url {server.stdout.readline().strip()} --secret key --allow-private")
            caller("peer enable adk")
            assert caller("call adk hello") == caller("call adk hello --stream") == "you said HELLO\n"
            assert json.loads(caller("history --json"))[0]["answer"] == "you said HELLO"
        finally:
            server.kill()
