"""The A2A SDK between two processes, on uvloop with tracing off. Each task gets an artifact, and completes.

Its SQLite store is in WAL mode with full sync on one connection, which is its fastest durable setting.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
import uuid

from isolated import PAYLOAD, child, wait_for_port

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"

import httpx
import uvicorn
import uvloop
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, InMemoryTaskStore, TaskUpdater
from sqlalchemy import event
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

PORT = 18010
URL = f"http://127.0.0.1:{PORT}"


class Echo(AgentExecutor):
    async def execute(self, context, event_queue):
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.add_artifact([types.Part(text=context.get_user_input())])
        await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def sqlite_store(folder):
    engine = create_async_engine(f"sqlite+aiosqlite:///{folder}/tasks.db", pool_size=1, max_overflow=0)

    @event.listens_for(engine.sync_engine, "connect")
    def make_durable(connection, _):
        connection.cursor().execute("PRAGMA journal_mode=WAL")
        connection.cursor().execute("PRAGMA synchronous=FULL")

    return DatabaseTaskStore(engine)


def serve(store, folder):
    card = types.AgentCard(
        name="echo",
        description="echo",
        version="1",
        capabilities=types.AgentCapabilities(streaming=False),
        skills=[types.AgentSkill(id="echo", name="echo", description="echo", tags=["echo"])],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        supported_interfaces=[
            types.AgentInterface(url=f"{URL}/", protocol_binding="JSONRPC", protocol_version="1.0")
        ],
    )
    tasks = InMemoryTaskStore() if store == "memory" else sqlite_store(folder)
    handler = DefaultRequestHandler(Echo(), tasks, card)
    app = Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))
    uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning", timeout_keep_alive=300)


async def request(client, count):
    for _ in range(count):
        parts = [types.Part(text=PAYLOAD)]
        message = types.Message(role=types.Role.ROLE_USER, message_id=uuid.uuid4().hex, parts=parts)
        (reply,) = [each async for each in client.send_message(types.SendMessageRequest(message=message))]
        assert reply.task.status.state == types.TaskState.TASK_STATE_COMPLETED
        assert reply.task.artifacts[0].parts[0].text == PAYLOAD


async def drive(in_flight, count):
    # A connection for each caller, because a shared httpx pool burns CPU.
    connections = [httpx.AsyncClient(trust_env=False, timeout=60, verify=False) for _ in range(in_flight)]
    clients = [
        await create_client(URL, ClientConfig(streaming=False, httpx_client=each)) for each in connections
    ]
    await request(clients[0], 50)
    start = time.perf_counter()
    await asyncio.gather(*(request(each, count // in_flight) for each in clients))
    seconds = time.perf_counter() - start
    for each in clients:
        await each.close()
    return count / seconds


def rate(folder, store, in_flight, count):
    with tempfile.TemporaryDirectory(dir=folder) as own, child(sys.executable, __file__, "serve", store, own):
        wait_for_port(PORT)
        return uvloop.run(drive(in_flight, count))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        disk = sys.argv[1]
        print(json.dumps({"memory": rate(disk, "memory", 32, 1280), "sqlite": rate(disk, "sqlite", 1, 200)}))
