"""An agent on the official A2A SDK, served by uvicorn on loopback. A task's first word says what it does."""

import asyncio
import socket
import threading
import time

import uvicorn
from a2a import types
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

PICTURE = bytes(range(256)) * 1200


class Agent(AgentExecutor):
    def __init__(self, *, streaming=True, binding="JSONRPC", key=None):
        self.received = []  # each message, as JSON
        self.cancelled = []
        self.go_on = threading.Event()  # tasks that wait do so for this
        self.status = None  # the HTTP status with which to answer everything, as a proxy might
        self.link = "/picture"
        self._key = key
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        card = {
            "name": "Garden Helper",
            "description": "Knows gardens",
            "version": "1",
            "supportedInterfaces": [
                {"url": "127.0.0.1:1", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
                {"url": f"{self.origin}/a2a", "protocolBinding": binding, "protocolVersion": "1.0"},
            ],
            "capabilities": {"streaming": streaming},
            "defaultInputModes": ["text/plain", "application/json"],
            "defaultOutputModes": ["text/plain"],
            "skills": [
                {
                    "id": "Sums",
                    "name": "Sums",
                    "description": "Doubles",
                    "tags": ["sums"],
                    "examples": ["double 2"],
                }
            ],
        }
        if key:
            card["securitySchemes"] = {"k": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}}}
            card["securityRequirements"] = [{"schemes": {"k": {"list": []}}}]
        self.card = ParseDict(card, types.AgentCard())
        self.store = InMemoryTaskStore()
        handler = DefaultRequestHandler(agent_executor=self, task_store=self.store, agent_card=self.card)
        routes = [Route("/picture", lambda _: Response(PICTURE, media_type="image/png"))]
        routes += create_agent_card_routes(self.card)
        if binding == "JSONRPC":
            routes += create_jsonrpc_routes(handler, "/a2a")
        else:
            routes += create_rest_routes(handler, path_prefix="/a2a")
        self._app = Starlette(routes=routes)
        config = uvicorn.Config(
            self._gate,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            timeout_graceful_shutdown=0,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def __enter__(self):
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self.go_on.set()
        self._server.should_exit = True
        self._thread.join()

    async def _gate(self, scope, receive, send):
        key = dict(scope["headers"]).get(b"x-key", b"").decode()
        is_let_in = not self._key or key == self._key or ".well-known" in scope["path"]
        status = self.status or (None if is_let_in else 401)
        await (Response(status_code=status) if status else self._app)(scope, receive, send)

    async def _wait(self):
        while not self.go_on.is_set():
            await asyncio.sleep(0.01)

    async def execute(self, context, event_queue):
        message = context.message
        self.received.append(MessageToDict(message))
        word = context.get_user_input().split()[0].lower()
        if word == "reply":
            await event_queue.enqueue_event(new_text_message("At once", context_id=context.context_id))
            return
        if word == "ponder":  # the task exists, but its requester has had no answer
            await self.store.save(new_task_from_user_message(message), context.call_context)
        if word in ("ponder", "hide"):
            await self._wait()
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)

        def saying(text):
            return task.new_agent_message([types.Part(text=text)])

        if word == "reject":
            await task.reject(saying("Not my field"))
            return
        if word == "ask":
            await task.requires_input(saying("Which bed?"))
            return
        await task.start_work(saying("Begun"))
        if word == "fail":
            await task.failed(saying("No water"))
            return
        if word == "crash":
            raise RuntimeError("out of order")
        if word == "wait":
            await self._wait()
        if word == "double":
            await task.add_artifact([new_data_part(2 * message.parts[1].data.number_value)])
        elif word == "files":
            copies = [
                types.Part(raw=e.raw[::-1], filename=f"../{e.filename}") for e in message.parts if e.raw
            ]
            link = self.link if "://" in self.link else self.origin + self.link
            await task.add_artifact([*copies, types.Part(url=link, filename="linked.png")])
        elif word == "json":
            await task.add_artifact([types.Part(text='```json\n{"beds": 2}\n```')])
        elif word == "long":
            await task.add_artifact([types.Part(text="é" * 1_500_000)])
        else:
            for index, chunk in enumerate(("Did ", word[:2], word[2:])):
                await task.add_artifact([types.Part(text=chunk)], "answer", append=index > 0)
        await task.complete(saying("Enjoy"))

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
