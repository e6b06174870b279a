import pytest

from tests.kit.cluster import settle


@pytest.fixture
def deal():
    async def deal(requester, worker, verdict="good", *, end="complete", domain="water", **terms):
        """A whole task. `end` and `verdict` may be None."""
        task = await requester.task.offer(worker.id, "A private goal", domain=domain, **terms)
        await settle()
        await worker.task.accept(task.id)
        if end:
            await getattr(worker.task, end)(task.id, "A private result")
        await settle()
        if verdict:
            await requester.task.rate(task.id, verdict, why="A private reason")
            await settle()
        return task

    return deal
