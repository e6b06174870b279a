"""uAgents between two processes: its best one-way rate, and its median replies.

Its messages are signed, and stored on neither side. With the argument `replies` it measures only those.
"""

import asyncio
import json
import logging
import os
import statistics
import subprocess
import sys
import time
import traceback

import grpc
import uvloop
from isolated import PAYLOAD, wait_for_port

MESSAGES = 1000
REPLIES = 200
IN_FLIGHT = (1, 20, 100)
PORTS = {"sender": 18001, "receiver": 18002}


class NoLedger:
    """Importing uagents builds gRPC channels to Fetch.ai. This stands in for them."""

    def __init__(self, *_, **__):
        pass

    def unary_unary(self, *_, **__):
        return None

    unary_stream = stream_unary = stream_stream = unary_unary


grpc.secure_channel = grpc.insecure_channel = NoLedger

import uagents.agent  # noqa: E402
import uagents.asgi  # noqa: E402
from uagents import Agent, Model  # noqa: E402
from uagents.registration import AgentRegistrationPolicy  # noqa: E402
from uagents.resolver import RulesBasedResolver  # noqa: E402
from uagents_core.identity import Identity  # noqa: E402

# These, and the status report below, have no constructor option.
uagents.agent.get_almanac_contract = lambda network: None
uagents.asgi.HOST = "127.0.0.1"

ADDRESSES = {role: Identity.from_seed(f"bench {role}", 0).address for role in PORTS}
URLS = {role: f"http://127.0.0.1:{port}/submit" for role, port in PORTS.items()}


class OfflineAgent(Agent):
    async def _update_agent_status(self, active):
        pass


class NoRegistration(AgentRegistrationPolicy):
    async def register(self, *_, **__):
        pass


class Note(Model):
    text: str


class Question(Model):
    question: str


class Answer(Model):
    answer: str


class Count(Model):
    notes: int


def new_agent(role):
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    return OfflineAgent(
        name=role,
        seed=f"bench {role}",
        port=PORTS[role],
        endpoint=URLS[role],
        loop=loop,
        resolve=RulesBasedResolver({ADDRESSES[each]: URLS[each] for each in PORTS}),
        registration_policy=NoRegistration(),
        agentverse=f"http://127.0.0.1:{PORTS[role]}",
        enable_agent_inspector=False,
        publish_agent_details=False,
        report_events=False,
        mark_inactive_on_shutdown=False,
        log_level=logging.CRITICAL,
    )


def receive():
    agent, notes = new_agent("receiver"), 0

    @agent.on_message(Note)
    async def take(context, sender, message):
        nonlocal notes
        notes += 1

    @agent.on_message(Question)
    async def answer(context, sender, message):
        await context.send(sender, Answer(answer=message.question))

    @agent.on_message(Count)
    async def tell(context, sender, message):
        await context.send(sender, Count(notes=notes))

    agent.run()


async def best_rate(context):
    async def send(notes):
        for _ in range(notes):
            await context.send(ADDRESSES["receiver"], Note(text=PAYLOAD))

    async def handled():
        reply, _ = await context.send_and_receive(ADDRESSES["receiver"], Count(notes=0), Count)
        return reply.notes

    await send(50)
    rates = []
    for in_flight in IN_FLIGHT:
        each, before, start = MESSAGES // in_flight, await handled(), time.perf_counter()
        await asyncio.gather(*(send(each) for _ in range(in_flight)))
        # The clock stops in its favour: when all are posted, though some may not be handled yet.
        rates.append(each * in_flight / (time.perf_counter() - start))
        assert await handled() == before + each * in_flight
    return max(rates)


async def reply_ms(context, sync):
    samples = []
    for _ in range(REPLIES):
        start = time.perf_counter()
        question = Question(question=PAYLOAD)
        reply, _ = await context.send_and_receive(ADDRESSES["receiver"], question, Answer, sync=sync)
        samples.append(1000 * (time.perf_counter() - start))
        assert reply.answer == PAYLOAD
    return statistics.median(samples)


def measure(only_replies):
    agent = new_agent("sender")
    receiver = subprocess.Popen([sys.executable, __file__, "receiver"], stdout=subprocess.DEVNULL)
    wait_for_port(PORTS["receiver"])

    @agent.on_event("startup")
    async def start(context):
        status = 1
        try:
            figures = {} if only_replies else {"one_way": await best_rate(context)}
            figures |= {"reply": await reply_ms(context, False), "sync": await reply_ms(context, True)}
            print(json.dumps(figures), flush=True)
            status = 0
        except Exception:
            traceback.print_exc()
        finally:
            receiver.kill()
            os._exit(status)  # an agent has no way to stop itself

    agent.run()


if __name__ == "__main__":
    if sys.argv[1:] == ["receiver"]:
        receive()
    else:
        measure(sys.argv[1:] == ["replies"])
