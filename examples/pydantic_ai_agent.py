"""A pydantic-ai agent does a holon's tasks in the domain `advice`: `python pydantic_ai_agent.py MODEL`."""

import asyncio
import sys

from pydantic_ai import Agent, RunContext

import holon_node

agent = Agent(sys.argv[1], deps_type=holon_node.Job, instructions="You advise gardeners.")


@agent.tool
async def ask_the_gardener(context: RunContext[holon_node.Job], question: str) -> str:
    """Asks whoever gave you the task, and waits for the answer."""
    return str(await context.deps.ask(question))


async def advise(job: holon_node.Job) -> str:
    await job.progress("Thinking")
    return (await agent.run(job.task.goal, deps=job)).output


async def main() -> None:
    async with holon_node.attach() as node:  # the node in HOLON_HOME
        await node.holon().serve("advice", advise, reconnect=True)


asyncio.run(main())
