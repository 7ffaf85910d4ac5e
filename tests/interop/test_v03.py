"""The client of `a2a-sdk` 0.3."""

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
    Role,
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
    return Message(message_id=uuid4().hex, role=Role.user, parts=parts, metadata={"skillId": skill}, **ids)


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


async def test_refusals_arrive_as_the_sdks_own_errors(writ):
    async with await connect(writ) as client:
        with pytest.raises(A2AClientJSONRPCError) as refused:
            await client.get_task(TaskQueryParams(id="made-up"))
        assert refused.value.error.code == -32001
    with pytest.raises(A2AClientHTTPError, match="401"):
        await connect(writ, "wrong")
