"""Approvals that are long, or come with files."""

import pytest

from holon_node.automation.workflows.waits import QUESTION_CHARACTERS
from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.kit.groups import alerts, code, emit, group, last_run, wait

DRAFT = code(
    "{'text': 'é' * event.data.n + ' The end.', 'file': attachment.add('draft.md', 'Rain.')}", "draft"
)


def asking(person, may=("attachment",), files="draft.file"):
    return group("g", DRAFT, wait(approval=person, question="{draft.text}", files=files), on="go", may=may)


async def test_a_long_question_and_its_files_reach_the_owner_or_a_peer_whole(cluster):
    alder, birch = await cluster.pair()
    for person, answering in (("owner", alder), ("birch", birch)):
        await alder.apply(asking(person))
        await emit(alder, n=QUESTION_CHARACTERS - 9, seconds=5)
        await alder.machine.restart()
        (question,) = await answering.approval.list()
        assert len(question.question) == QUESTION_CHARACTERS and question.question.endswith("The end.")
        assert await answering.attachment.read(question.files[0].hash) == "Rain."
        await answering.approval.answer(question.id, True)
        await settle(30)
        assert (await last_run(alder)).state == "completed"
    (alert,) = await alerts(alder)
    assert len(alert) < 2200 and "98,000 more characters" in alert and "draft.md" in alert


async def test_an_approval_that_cannot_be_shown_whole_or_sent_is_refused(holon):
    await holon.apply(asking("owner"))
    await emit(holon, n=QUESTION_CHARACTERS)
    assert "Put the long part in `files`" in (await holon.history("run.failed"))[-1].data["text"]
    await holon.apply(asking("owner", files="draft"))
    await emit(holon, n=1)
    assert "draft is not a file" in (await holon.history("run.failed"))[-1].data["text"]
    with pytest.raises(HolonError, match="sending files to a peer needs a grant"):
        await holon.apply(asking("birch", may=["attachment.add"]))
