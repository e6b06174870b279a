"""A web service that has the peer `editor` review each upload: `uvicorn fastapi_app:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request

import holon_node


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, holon_node.Holon]]:
    async with holon_node.attach() as node:  # the node in HOLON_HOME
        yield {"holon": node.holon()}


app = FastAPI(lifespan=lifespan)


@app.post("/reviews/{name}")
async def start_review(name: str, request: Request) -> holon_node.Task:
    holon: holon_node.Holon = request.state.holon
    return await holon.task.offer("editor", "Review this", domain="review", files=[(name, request.stream())])


@app.get("/reviews/{id}")
async def wait_for_review(id: str, request: Request) -> holon_node.Task:
    holon: holon_node.Holon = request.state.holon
    return await holon.task.wait(id, turn=True)  # its result, or else a question or other terms
