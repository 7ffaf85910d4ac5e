"""The client of `a2a-sdk` 1.3."""

import httpx
import pytest
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.helpers import new_data_part, new_message, new_raw_part, new_text_part, new_url_part
from a2a.types import GetTaskRequest, Role, SendMessageRequest, TaskState
from a2a.utils.errors import TaskNotFoundError

pytestmark = pytest.mark.anyio


async def connect(writ, token=None, **config):
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token or writ.token}"}, trust_env=False, timeout=60)
    return await create_client(writ.url, ClientConfig(httpx_client=http, **{"streaming": False, **config}))


def request(skill, *parts, **ids):
    message = new_message([new_text_part(p) if isinstance(p, str) else p for p in parts], role=Role.ROLE_USER, **ids)
    message.metadata.update({"skillId": skill})
    return SendMessageRequest(message=message)


async def send(client, skill, *parts, **ids):
    (event,) = [event async for event in client.send_message(request(skill, *parts, **ids))]
    return event.task


async def test_all_four_kinds_of_part_come_back_and_the_task_can_be_read_again(writ):
    parts = [
        new_text_part("héllo"),
        new_data_part([1, {"a": None}]),
        new_raw_part(b"\x00\xff", media_type="application/octet-stream", filename="a.bin"),
        new_url_part("https://example.com/a.png", media_type="image/png"),
    ]
    async with await connect(writ) as client:
        task = await send(client, "echo", *parts)
        assert task.status.state == TaskState.TASK_STATE_COMPLETED
        assert list(task.artifacts[0].parts) == parts
        assert await client.get_task(GetTaskRequest(id=task.id)) == task


async def test_a_skill_keeps_a_note_between_calls(writ):
    async with await connect(writ) as client:
        await send(client, "notes", "set door 4711")
        assert (await send(client, "notes", "get door")).artifacts[0].parts[0].text == "4711"


async def test_refusals_arrive_as_the_sdks_own_errors(writ):
    async with await connect(writ) as client:
        with pytest.raises(TaskNotFoundError):
            await client.get_task(GetTaskRequest(id="made-up"))
    with pytest.raises(A2AClientError, match="401"):
        await connect(writ, "wrong")
