"""An agent on `a2a-sdk` 0.3. See test_calling_out.py for what it does."""

import asyncio

from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils import new_task
from hosting import serve


def said(text):
    return [types.Part(root=types.TextPart(text=text))]


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        if not context.current_task:
            await event_queue.enqueue_event(new_task(context.message))
        task, text = TaskUpdater(event_queue, context.task_id, context.context_id), context.get_user_input()
        await task.start_work()
        if text == "ask":
            await task.requires_input(task.new_agent_message(said("what?")), final=True)
        elif text == "wait":
            await asyncio.Event().wait()
        else:
            await task.add_artifact(said("you said "), "a")
            await task.add_artifact(said(text), "a", append=True, last_chunk=True)
            await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def make_app(url):
    card = types.AgentCard(
        name="Python 0.3",
        description="Repeats you.",
        version="1",
        url=url,
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="health", name="health", description="Repeats you.", tags=["echo"])],
    )
    return A2AStarletteApplication(card, DefaultRequestHandler(Executor(), InMemoryTaskStore())).build()


serve(make_app)
