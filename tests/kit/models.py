"""A model that says what a test tells it to: `machine.models.script(run_code("1 + 1"), "It is 2.")`.

A step is text, a tool call, a list of those, a Reply or a ModelError, or a function that makes one from the
request.
"""

import inspect
import json

import pytest
import trio

from holon_node.automation.agents import compaction
from holon_node.core.models import ChatMessage, ModelError, ModelReply, TokenUsage, ToolCall

USAGE = TokenUsage(input=100, output=10)


def model(name, called=None, more=""):
    """The table of a model that only the scripted port can reach."""
    return f'[models.{name}]\nurl = "http://scripted.invalid"\nmodel = "{called or name}"\n{more}\n'


MODEL = model("default", "scripted")


def call(tool, /, **arguments):
    return ToolCall(id="", name=tool, arguments=json.dumps(arguments))


def run_code(code):
    return call("RunCode", code=inspect.cleandoc("\n" + code))


def send_message(peer, text):
    return call("SendMessage", peer=peer, text=text)


def task(action, /, **arguments):
    return call("Task", action=action, arguments=arguments)


def reply(*parts, stop="done", usage=USAGE):
    text = "".join(each for each in parts if isinstance(each, str))
    calls = tuple(each for each in parts if isinstance(each, ToolCall))
    return ModelReply(message=ChatMessage(role="assistant", text=text, calls=calls), stop=stop, usage=usage)


def results_in(request):
    return [json.loads(each.text) for each in request.messages if each.role == "tool"]


def result_of(request):
    """That of the latest tool call."""
    return results_in(request)[-1]


def all_of(request):
    return "\n".join([request.system, *(each.text for each in request.messages)])


class Tap:
    """Keeps what an adapter shows of a call."""

    def __init__(self, wants_stream=False):
        self.wants_stream = wants_stream
        self.pieces = []
        self.responses = []

    async def sending(self, body):
        return [body]

    def writing(self, piece):
        self.pieces.append(piece)

    def received(self, status, body):
        self.responses.append(body)


class Script:
    def __init__(self, steps, model, when, forever):
        self.steps = list(steps)
        self.model = model
        self.when = when
        self.forever = forever
        self.requests = []
        self.times = []

    @property
    def results(self):
        return results_in(self.requests[-1])

    def takes(self, model, request):
        summarising = request.system == compaction.SYSTEM
        wanted = self.when in request.system if self.when else not summarising
        return bool(self.steps) and self.model in (None, model) and wanted

    def next(self, request):
        self.requests.append(request)
        return self.steps[0] if self.forever and len(self.steps) == 1 else self.steps.pop(0)


class ScriptedModels:
    def __init__(self):
        self.scripts = []

    def script(self, *steps, model=None, when="", forever=False):
        """`when` is text in the system prompt. With `forever`, the last step is repeated."""
        self.scripts.append(Script(steps, model, when, forever))
        return self.scripts[-1]

    def summaries(self, step):
        return self.script(step, when=compaction.SYSTEM, forever=True)

    def script_for(self, model, request):
        return next((each for each in self.scripts if each.takes(model, request)), None)

    async def complete(self, endpoint, request, tap):
        await tap.sending(b"")
        if (script := self.script_for(endpoint.model, request)) is None:
            pytest.fail(
                f"No script is left for {endpoint.model}, which was sent: {request.messages[-1].text}"
            )
        script.times.append(trio.current_time())
        step = script.next(request)
        await trio.lowlevel.checkpoint()
        step = step(request) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, ModelError):
            raise step
        return as_reply(step)


def as_reply(step):
    return step if isinstance(step, ModelReply) else reply(*step) if isinstance(step, list) else reply(step)
