"""The official `openai` client, on the chat routes."""

import openai
import pytest


@pytest.fixture(scope="module")
def client(writ):
    key = writ.run("api-key create openai --scope chat")
    return openai.OpenAI(base_url=key["base_url"], api_key=key["token"], max_retries=0)


def test_it_lists_models_and_completes_with_and_without_a_stream(client):
    assert "examples/loan" in [model.id for model in client.models.list()]
    assert client.models.retrieve("examples/loan").owned_by == "writ"

    request = {"model": "examples/loan", "messages": [{"role": "user", "content": "12000 at 6% over 24 months"}]}
    whole = client.chat.completions.create(**request, temperature=0).choices[0].message.content
    chunks = [chunk.choices[0] for chunk in client.chat.completions.create(**request, stream=True)]
    assert "531.85" in whole
    assert ("".join(chunk.delta.content or "" for chunk in chunks), chunks[-1].finish_reason) == (whole, "stop")


def test_refusals_are_its_own_errors(client):
    messages = [{"role": "user", "content": "hello"}]
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="nobody", messages=messages)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="writ_wrong").models.list()


def test_a_models_text_arrives_before_its_end_and_the_reply_has_its_usage(client, prose):
    request = {"model": "examples/prose", "messages": [{"role": "user", "content": "hi"}]}
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        assert next(event.delta for event in stream if event.type == "content.delta" and event.delta) == "one "
        prose.release.set()
        streamed = stream.get_final_completion()
    for reply in [streamed, client.chat.completions.create(**request)]:
        assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("one two three", 33)


def test_the_conversation_with_an_answer_continues_the_task_that_asked(client):
    messages = [{"role": "user", "content": "12000 at 6%"}]
    asked = client.chat.completions.create(model="examples/loan", messages=messages)
    messages += [asked.choices[0].message, {"role": "user", "content": "24 months"}]
    answered = client.chat.completions.create(model="examples/loan", messages=messages)
    assert answered.id == asked.id
    assert "531.85" in answered.choices[0].message.content
