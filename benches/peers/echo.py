"""An echo agent on the official Python SDK, on the loopback port that its argument names."""

import sys

import uvicorn
from a2a import types
from a2a.helpers import new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from starlette.applications import Starlette


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        result = types.Artifact(artifact_id="result", parts=[new_text_part(context.get_user_input())])
        status = types.TaskStatus(state=types.TaskState.TASK_STATE_COMPLETED)
        await event_queue.enqueue_event(
            types.Task(id=context.task_id, context_id=context.context_id, status=status, artifacts=[result])
        )

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """Every task has already ended."""


routes = create_jsonrpc_routes(DefaultRequestHandler(Echo(), InMemoryTaskStore(), types.AgentCard(name="echo")), "/")
uvicorn.run(Starlette(routes=routes), port=int(sys.argv[1]), log_level="warning", loop="uvloop", http="httptools")
