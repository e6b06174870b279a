"""One attempt to call a model, as the record sees it: each request is committed before it is sent."""

from collections.abc import Callable
from functools import partial
from typing import Any

from holon_node.automation.agents import images
from holon_node.automation.agents.drafts import Draft
from holon_node.automation.agents.events import ASKED
from holon_node.automation.agents.record import Content, Recorder
from holon_node.core.models import ModelEndpoint, ModelRequest
from holon_node.core.steps import Step

RESPONSE_BYTES = 2 * 1024 * 1024  # that are kept of one response's body


class Exchange:
    """The `Tap` of one attempt. An adapter sends more than one request if it has to reword the first."""

    def __init__(
        self,
        recorder: Recorder,
        about: dict[str, Any],
        endpoint: ModelEndpoint,
        request: ModelRequest,
        draft: Draft | None,
    ) -> None:
        self._recorder = recorder
        self._about = about  # the fields that all of its events have
        self._endpoint = endpoint
        self._request = request
        self._draft = draft
        self._asked: int | None = None
        self._status: int | None = None
        self._response = b""

    @property
    def wants_stream(self) -> bool:
        return self._draft is not None

    async def sending(self, body: bytes) -> list[bytes]:
        endpoint, request = self._endpoint, self._request
        data = {"provider": endpoint.provider, "url": endpoint.url, "name": endpoint.model}
        content = Content(request.model_dump(exclude_defaults=True), images.as_recorded(body, request))
        self._asked = await self._write(ASKED, data, content, partial(images.keep, request))
        self._status, self._response = None, b""
        if self._draft is not None:
            self._draft.restart()
        pieces, _ = await images.filled_in(self._recorder.call, content.request)
        return pieces

    def received(self, status: int, body: bytes) -> None:
        self._status, self._response = status, body[:RESPONSE_BYTES]

    def writing(self, piece: str) -> None:
        if self._draft is not None:
            self._draft.add(piece)

    async def close(
        self, event_type: str, data: dict[str, Any], facts: dict[str, Any], settle: Callable[[Step], None]
    ) -> None:
        await self._write(event_type, data, Content(facts), lambda step, seq: settle(step))

    async def _write(
        self, event_type: str, data: dict[str, Any], content: Content, also: Callable[[Step, int], None]
    ) -> int:
        """The entry also holds the response to the latest request, which `asked` names."""
        data = self._about | data | ({} if self._asked is None else {"asked": self._asked})
        facts = content.facts | ({} if self._status is None else {"status": self._status})
        whole = Content(facts, content.request, self._response)
        return await self._recorder.write(event_type, data, whole, also)
