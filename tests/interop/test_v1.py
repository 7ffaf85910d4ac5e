"""The client of `a2a-sdk` 1.3, on both bindings."""

import httpx
import jwt
import pytest
from a2a import types
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, create_client
from a2a.helpers import new_data_part, new_message, new_raw_part, new_text_part, new_url_part
from a2a.types import TaskState
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from google.protobuf import json_format

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
def connect(writ, request):
    def connect(token=writ.token, streaming=False, **config):
        http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
        config = ClientConfig(streaming, httpx_client=http, supported_protocol_bindings=[request.param], **config)
        return create_client(writ.url, config)

    return connect


def sending(client, skill, *parts, **fields):
    message = new_message([new_text_part(p) if isinstance(p, str) else p for p in parts], role=types.Role.ROLE_USER)
    message.MergeFrom(types.Message(metadata={"skillId": skill}, **fields))
    return client.send_message(types.SendMessageRequest(message=message))


async def send(*args, **fields):
    (event,) = [event async for event in sending(*args, **fields)]
    return event.task


async def test_all_four_kinds_of_part_come_back_and_the_task_can_be_read_and_listed(connect):
    parts = [
        new_text_part("héllo"),
        new_data_part([1, {"a": None}]),
        new_raw_part(b"\x00\xff", media_type="application/octet-stream", filename="a.bin"),
        new_url_part("https://example.com/a.png", media_type="image/png"),
    ]
    async with await connect() as client:
        task = await send(client, "echo", *parts)
        assert task.status.state == TaskState.TASK_STATE_COMPLETED
        assert list(task.artifacts[0].parts) == parts
        assert await client.get_task(types.GetTaskRequest(id=task.id)) == task
        page = await client.list_tasks(types.ListTasksRequest(context_id=task.context_id, include_artifacts=True))
        assert list(page.tasks) == [task]
        card = await client.get_extended_agent_card(types.GetExtendedAgentCardRequest())
        assert card.capabilities.extensions[0].params["skills"]["notes"]["tools"][0] == "kv"


async def test_it_streams_answers_a_question_and_subscribes(connect):
    async with await connect(streaming=True) as client:
        asked = [event async for event in sending(client, "loan", "1200 at 0%")]
        assert asked[-1].status_update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        subscription = client.subscribe(types.SubscribeToTaskRequest(id=asked[0].task.id))
        assert (await anext(subscription)).task.status == asked[-1].status_update.status

        events = [event async for event in sending(client, "loan", "24", task_id=asked[0].task.id)]
        chunks = [event.artifact_update for event in events if event.HasField("artifact_update")]
        assert [(chunk.append, chunk.last_chunk) for chunk in chunks] == [(False, False), (True, True)]
        assert chunks[1].artifact.parts[0].text.endswith("24,50.00,0.00,0.00\n")
        assert events[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED
        assert [event async for event in subscription][1:] == events[1:]


async def test_it_cancels_a_running_task(connect):
    async with await connect(polling=True) as client:
        task = await send(client, "conformance", "wait", message_id="test-resubscribe-message-id")
        assert task.status.state == TaskState.TASK_STATE_WORKING
        canceled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
        assert canceled.status.state == TaskState.TASK_STATE_CANCELED
        with pytest.raises(TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=task.id))


async def test_it_manages_push_configs_and_receives_pushes(connect, webhook):
    async with await connect() as client:
        task = await send(client, "loan", "1200 at 0%")
        config = types.TaskPushNotificationConfig(task_id=task.id, id="c", url=webhook.url, token="t")
        assert await client.create_task_push_notification_config(config) == config
        named = {"task_id": task.id, "id": "c"}
        get = types.GetTaskPushNotificationConfigRequest(**named)
        assert await client.get_task_push_notification_config(get) == config

        await send(client, "loan", "12", task_id=task.id)
        pushes = [webhook.take() for _ in range(4)]
        assert {headers["X-A2A-Notification-Token"] for headers, _ in pushes} == {"t"}
        events = [json_format.Parse(body, types.StreamResponse()) for _, body in pushes]
        assert events[2].artifact_update.artifact.artifact_id == "schedule"
        assert events[3].status_update.status.state == TaskState.TASK_STATE_COMPLETED

        await client.delete_task_push_notification_config(types.DeleteTaskPushNotificationConfigRequest(**named))
        listing = types.ListTaskPushNotificationConfigsRequest(task_id=task.id)
        assert not (await client.list_task_push_notification_configs(listing)).configs


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_403_says_its_reason(connect, streaming):
    async with await connect(streaming=streaming) as client:
        with pytest.raises(A2AClientError, match="FORBIDDEN_SCOPE") as raised:
            await send(client, "no-such-skill", "hi")
        assert raised.value.__cause__.response.headers["Writ-Reason"] == "FORBIDDEN_SCOPE"


async def test_refusals_arrive_as_the_sdks_own_errors(connect):
    async with await connect(streaming=True) as client:
        with pytest.raises(TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id="made-up"))
        with pytest.raises(TaskNotFoundError):
            await anext(client.subscribe(types.SubscribeToTaskRequest(id="made-up")))
    with pytest.raises(A2AClientError, match="401"):
        await connect("wrong")


@pytest.mark.parametrize("folder", ["", "/v1.0", "/skills/query"])
async def test_a_card_is_signed_with_the_key_that_it_points_to(writ, folder):
    def key(kid, jku):
        assert kid == writ.run("identity")["fingerprint"]
        return jwt.PyJWKSet.from_dict(httpx.get(jku, trust_env=False).json())[kid]

    verify = create_signature_verifier(key, ["EdDSA"])
    async with httpx.AsyncClient(trust_env=False) as http:
        card = await A2ACardResolver(http, writ.url + folder).get_agent_card()
    verify(card)
    card.supported_interfaces[0].url += "x"
    with pytest.raises(InvalidSignaturesError):
        verify(card)
