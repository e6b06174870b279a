"""The official A2A SDK as the client of a real node, which is killed in the middle of a task."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskNotFoundError,
    TaskState,
)

from tests.end_to_end.processes import PATIENCE_S, wait_until


@asynccontextmanager
async def connected(url, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(headers=headers, timeout=PATIENCE_S, trust_env=False) as http:
        yield await create_client(url, ClientConfig(httpx_client=http, **options))


def request(message_id, *parts, **fields):
    return SendMessageRequest(
        message=Message(message_id=message_id, role=Role.ROLE_USER, parts=parts, **fields)
    )


def serve(node):
    token = node.json("token", "new", "crm", "--may", "a2a")["token"]
    return node.json("listen", "127.0.0.1:0")["url"], token


async def until(stream, state):
    async for item in stream:
        if (status := (item.task if item.HasField("task") else item.status_update).status).state == state:
            return status
    raise AssertionError(f"the stream ended before {TaskState.Name(state)}")


def test_the_sdk_gets_its_result_although_the_node_is_killed(running, tmp_path):
    (node,) = running("tank")
    url, token = serve(node)
    picture, film = bytes(range(256)) * 40, bytes(range(251)) * 6000
    (tmp_path / "film.bin").write_bytes(film)
    first = request("first", Part(text="Water the bed"), Part(raw=picture, filename="bed.png"))

    async def story():
        async with connected(url, token) as client:
            stream = client.send_message(first)
            task = (await anext(stream)).task
            wait_until(lambda: node.call("task.list")["tasks"], "the offer arrives")
            node.run("task", "accept", task.id)
            node.run("attachment", "save", "bed.png", "--to", tmp_path / "bed.png")
            node.run("task", "ask", task.id, "How much?")
            question = await until(stream, TaskState.TASK_STATE_INPUT_REQUIRED)
            assert question.message.parts[0].text == "How much?"
            assert [each async for each in stream] == []

            stream = client.send_message(request("second", Part(text="3 litres"), task_id=task.id))
            await until(stream, TaskState.TASK_STATE_WORKING)
            node.kill()
            with pytest.raises(A2AClientError):
                await until(stream, TaskState.TASK_STATE_COMPLETED)
            node.start()

            # A client that never learned the task's id can also just send its first message again.
            again = client.send_message(first)
            assert (await anext(again)).task.id == task.id
            stream = client.subscribe(SubscribeToTaskRequest(id=task.id))
            said = [each.parts[0].text for each in (await anext(stream)).task.history]
            assert said == ["Water the bed", "How much?", "3 litres"]
            node.run("task", "complete", task.id, "Watered", "--file", tmp_path / "film.bin")
            result, file, end = updates = [each async for each in stream]
            assert [each async for each in again] == updates
            assert result.artifact_update.artifact.parts[0].text == "Watered"
            assert end.status_update.status.state == TaskState.TASK_STATE_COMPLETED
            assert (await client.get_task(GetTaskRequest(id=task.id))).artifacts[
                1
            ] == file.artifact_update.artifact

        async with connected(url, token, streaming=False, polling=True) as client:
            (other,) = [each.task async for each in client.send_message(request("third", Part(text="Drain")))]
            cancelled = await client.cancel_task(CancelTaskRequest(id=other.id))
            assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
            assert [each.id for each in (await client.list_tasks(ListTasksRequest())).tasks] == [
                other.id,
                task.id,
            ]
            with pytest.raises(TaskNotFoundError):
                await client.get_task(GetTaskRequest(id="none"))
        async with connected(url, token[:-1]) as client:
            with pytest.raises(A2AClientError, match="401"):
                await client.list_tasks(ListTasksRequest())
        return file.artifact_update.artifact.parts[0].url

    film_url = asyncio.run(story())
    assert httpx.get(film_url, headers={"Authorization": f"Bearer {token}"}, trust_env=False).content == film
    assert (tmp_path / "bed.png").read_bytes() == picture
    assert [each["data"]["text"] for each in node.events("task.input")] == ["3 litres"]
    node.run("verify")


def test_a_blocking_call_that_is_repeated_after_a_kill_gets_a_programs_result(running, tmp_path):
    (node,) = running("tank")
    url, token = serve(node)
    begun, may_end = tmp_path / "begun", tmp_path / "may_end"
    script = f'touch {begun}; until [ -e {may_end} ]; do sleep 0.1; done; echo "$HOLON_GOAL" | tr a-z A-Z'
    node.spawn("serve", "general", "--idempotent", "--timeout", "2m", "--", "sh", "-c", script)

    async def story():
        async with connected(url, token, streaming=False) as client:
            call = asyncio.ensure_future(anext(client.send_message(request("only", Part(text="water")))))
            await asyncio.to_thread(wait_until, begun.exists, "the program has begun")
            node.kill()
            may_end.touch()
            with pytest.raises(A2AClientError):
                await call
            node.start()
            return (await anext(client.send_message(request("only", Part(text="water"))))).task

    task = asyncio.run(story())
    assert task.artifacts[0].parts[0].text == "WATER"
    assert [each["id"] for each in node.call("task.list")["tasks"]] == [task.id]
