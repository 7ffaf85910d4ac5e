"""The client of `a2a-sdk` 0.3."""

from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.types import (
    DataPart,
    FilePart,
    FileWithBytes,
    FileWithUri,
    Message,
    Part,
    PushNotificationConfig,
    Role,
    Task,
    TaskIdParams,
    TaskQueryParams,
    TaskState,
    TextPart,
)

pytestmark = pytest.mark.anyio


async def connect(writ, token=None, **config):
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token or writ.token}"}, trust_env=False, timeout=60)
    return await ClientFactory.connect(writ.url, ClientConfig(httpx_client=http, **{"streaming": False, **config}))


def message(skill, *parts, **ids):
    parts = [Part(TextPart(text=part) if isinstance(part, str) else part) for part in parts]
    return Message(role=Role.user, parts=parts, metadata={"skillId": skill}, **{"message_id": uuid4().hex, **ids})


async def send(client, skill, *parts, **ids):
    ((task, _),) = [event async for event in client.send_message(message(skill, *parts, **ids))]
    return task


async def test_every_kind_of_part_comes_back_and_the_task_can_be_read_again(writ):
    parts = [
        TextPart(text="héllo"),
        DataPart(data={"a": [1, None]}),
        FilePart(file=FileWithBytes(bytes="AP8=", name="a.bin", mime_type="application/octet-stream")),
        FilePart(file=FileWithUri(uri="https://example.com/a.png", mime_type="image/png")),
    ]
    async with await connect(writ) as client:
        task = await send(client, "echo", *parts)
        assert task.status.state == TaskState.completed
        assert [part.root for part in task.artifacts[0].parts] == parts
        assert await client.get_task(TaskQueryParams(id=task.id)) == task


async def test_it_streams_answers_a_question_and_resubscribes(writ):
    async with await connect(writ, streaming=True) as client:
        *_, (task, asked) = [event async for event in client.send_message(message("loan", "1200 at 0%"))]
        assert (asked.status.state, asked.final) == (TaskState.input_required, True)
        subscription = client.resubscribe(TaskIdParams(id=task.id))
        assert (await anext(subscription))[0].status == asked.status

        *_, (done, _) = [event async for event in client.send_message(message("loan", "24", task_id=task.id))]
        assert done.status.state == TaskState.completed
        assert "".join(part.root.text for part in done.artifacts[0].parts).count("\n") == 25
        *_, (seen, last) = [event async for event in subscription]
        assert (seen.artifacts, last.final) == (done.artifacts, True)


async def test_it_cancels_a_running_task(writ):
    async with await connect(writ, polling=True) as client:
        task = await send(client, "conformance", "wait", message_id="test-resubscribe-message-id")
        assert task.status.state == TaskState.working
        assert (await client.cancel_task(TaskIdParams(id=task.id))).status.state == TaskState.canceled


async def test_it_receives_pushes(writ, webhook):
    config = PushNotificationConfig(url=webhook.url, token="t")
    async with await connect(writ, push_notification_configs=[config]) as client:
        task = await send(client, "echo", "hello")
    headers, body = webhook.take()
    while Task.model_validate_json(body) != task:
        headers, body = webhook.take()
    assert headers["X-A2A-Notification-Token"] == "t"


async def test_it_reads_the_security_of_the_pure_card_and_fetches_the_extended_one(writ):
    async with await connect(SimpleNamespace(url=f"{writ.url}/v0.3", token=writ.token)) as client:
        card = await client.get_card()
    assert (card.security_schemes["bearer"].root.scheme, card.security) == ("bearer", [{"bearer": []}])
    assert "loan" in [skill.id for skill in card.skills]


async def test_refusals_arrive_as_the_sdks_own_errors(writ):
    async with await connect(writ) as client:
        with pytest.raises(A2AClientJSONRPCError) as refused:
            await client.get_task(TaskQueryParams(id="made-up"))
        assert refused.value.error.code == -32001
    async with await connect(writ, streaming=True) as client:
        with pytest.raises(A2AClientJSONRPCError, match="no such task"):
            await anext(client.resubscribe(TaskIdParams(id="made-up")))
    with pytest.raises(A2AClientHTTPError, match="401"):
        await connect(writ, "wrong")
