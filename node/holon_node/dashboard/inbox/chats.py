"""Conversations: the list of them, a page of one, and a search through all."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from holon_node.core import history, idempotency
from holon_node.core.reports import Report
from holon_node.core.steps import Event, Scope
from holon_node.dashboard import logins
from holon_node.dashboard.inbox import conversations, delivery, marks, rows, searches
from holon_node.dashboard.inbox.conversations import RECEIVED, SENT, Conversation, Conversations
from holon_node.dashboard.inbox.delivery import Delivery, FileState
from holon_node.dashboard.inbox.indexes import Index
from holon_node.dashboard.inbox.searches import Found, Search, folded, shortened
from holon_node.dashboard.inbox.threads import PAGE_BYTES, Line
from holon_node.peering.connections import peer_list, peers
from holon_protocol.connections import State

LINES = 50
AFTER_A_MATCH = 10  # messages that are shown after the one that a link names


class Excerpt(Report):
    seq: int
    time: datetime
    peer: str
    name: str
    is_ours: bool
    text: str
    files: int
    delivery: Delivery | None


class ChatRow(Report):
    peer: str
    name: str
    purpose: str
    is_connected: bool
    unread: int
    has_failure: bool  # that has not been seen
    last: Excerpt | None


class ChatList(Report):
    chats: tuple[ChatRow, ...]
    total: int
    has_peers: bool


class Chat(Report):
    peer: peer_list.Peer
    lines: tuple[Line, ...]  # oldest first
    earlier: int | None  # pass it as `before`
    later: int | None  # the same. 0 stands for the newest page, and None says that this is it
    read_through: int
    unread: int
    news_through: int | None  # the event up to which this page has news. Pass it to `mark_read`
    files: dict[str, FileState]
    stored: tuple[str, ...]  # of the keys that were asked about, those whose messages have been sent
    is_current: bool  # false while older messages are still being read


def _read_through(scope: Scope, peer: str) -> int:
    """Only a person has unread messages: another holon's code reads its own."""
    if not logins.is_person(scope.holon):
        return history.head(scope).seq
    return max(marks.get(scope, marks.of_chat(peer)), marks.get(scope, marks.ALL_CHATS))


def with_news(scope: Scope, index: Conversations) -> set[str]:
    """The peers whose chats have unread messages, or a failed one that has not been seen."""
    return {peer for peer, each in index.by_peer.items() if each.has_news(_read_through(scope, peer))}


def _name(scope: Scope, peer: str) -> str:
    """`holon-node ask` records the owner's words as a message from the holon to itself."""
    return "The owner" if peer == scope.id else peers.name_of(scope, peer)


def _excerpt(scope: Scope, index: Conversations, event: Event, text: str) -> Excerpt:
    return Excerpt(
        seq=event.seq,
        time=event.time,
        peer=event.data["peer"],
        name=_name(scope, event.data["peer"]),
        is_ours=event.type == SENT,
        text=text,
        files=len(event.data.get("files", ())),
        delivery=_delivery(scope, index, event),
    )


def _delivery(scope: Scope, index: Conversations, event: Event) -> Delivery | None:
    return delivery.of_event(scope, event.seq, index.fates.get(event.seq)) if event.type == SENT else None


def chat_list(scope: Scope, index: Conversations, words: str, skip: int, most: int) -> ChatList:
    """Each peer, and each former peer with whom something was said. Unread ones first, then the latest."""
    connected = {each.id: each for each in peers.all_peers(scope) if each.state is State.CONNECTED}
    names = {each: _name(scope, each) for each in (*connected, *index.by_peer)}
    news, wanted = with_news(scope, index), folded(words).split()
    latest = {peer: each.messages[-1] for peer, each in index.by_peer.items() if each.messages}
    found = [each for each, name in names.items() if all(word in folded(name) for word in wanted)]
    found.sort(key=lambda each: (each not in news, -latest.get(each, 0), names[each].casefold()))

    def row(peer: str) -> ChatRow:
        card, last = peers.peer_or_new(scope, peer).card, rows.event(scope, latest.get(peer))
        said, read_through = index.by_peer.get(peer) or Conversation(), _read_through(scope, peer)
        return ChatRow(
            peer=peer,
            name=names[peer],
            purpose=shortened(card.profile.charter.purpose) if card else "",
            is_connected=peer in connected,
            unread=said.unread(read_through),
            has_failure=said.has_unseen_failure(read_through),
            last=None if last is None else _excerpt(scope, index, last, shortened(last.data["text"])),
        )

    return ChatList(
        chats=tuple(map(row, found[skip : skip + most])), total=len(found), has_peers=bool(connected)
    )


def chat(
    scope: Scope, whole: Index, reference: str, before: int | None, at: int | None, keys: Sequence[str]
) -> Chat:
    index = whole.conversations
    is_known = reference in index.by_peer
    peer = peers.peer_or_new(scope, reference) if is_known else peers.find_peer(scope, reference)
    said = index.by_peer.get(peer.id) or Conversation()
    if at is not None:
        before = _page_after(scope, said, at, AFTER_A_MATCH, least=0)
    lines, earlier, read_bytes = list[Line](), None, 0
    seqs = said.newest(LINES + 1, before)
    for count, seq in enumerate(seqs, start=1):
        event, size = rows.event_and_size(scope, seq)
        if event is not None:
            lines.append(Line(event=event, delivery=_delivery(scope, index, event)))
        read_bytes += size
        if count < len(seqs) and (count >= LINES or read_bytes >= PAGE_BYTES):
            earlier = seq
            break
    is_newest = before is None or said.later(before - 1, 1) is None
    read_through = _read_through(scope, peer.id)
    through = max(seqs[0] if seqs else 0, said.last_failure if is_newest else 0)
    return Chat(
        peer=peer_list.report(scope, peer.changed(name=_name(scope, peer.id))),
        lines=tuple(reversed(lines)),
        earlier=earlier,
        later=None if is_newest or before is None else _page_after(scope, said, before - 1, LINES) or 0,
        read_through=read_through,
        unread=said.unread(read_through),
        news_through=through if said.has_news(read_through) and through > read_through else None,
        files=delivery.file_states(
            scope, (file for each in lines for file in each.event.data.get("files", ()))
        ),
        stored=tuple(each for each in keys if scope.get(idempotency.DONE, each.encode()) is not None),
        is_current=whole.is_current,
    )


def _page_after(scope: Scope, said: Conversation, seq: int, most: int, least: int = 1) -> int | None:
    """The `before` of a page that reaches back to that message, though large ones cut pages short."""
    read_bytes = 0
    for count in range(most + 1):
        if (following := said.later(seq, count + 1)) is None:
            return None
        read_bytes += rows.event_and_size(scope, following)[1]
        if count >= least and read_bytes >= PAGE_BYTES:
            break
    return following


async def find(
    scope: Scope, index: Conversations, peer: str | None, search: Search, before: int | None
) -> Found[Excerpt]:
    def judge(seq: int) -> Excerpt | None:
        event, size = rows.event_and_size(scope, seq)
        search.read_bytes += size
        if event is None or event.type not in (SENT, RECEIVED) or not search.is_in_time(event.time):
            return None
        said = event.data.get
        names = [_name(scope, said("peer", "")), *(each["name"] for each in said("files", ()))]
        if not search.has_words(said("text"), said("data"), names):
            return None
        return _excerpt(scope, index, event, search.excerpt(said("text", "")))

    if peer is None:
        seqs = list(islice(rows.seqs_before(scope, conversations.INDEX, before), searches.EXAMINED + 1))
    else:
        seqs = (index.by_peer.get(peer) or Conversation()).newest(searches.EXAMINED + 1, before)
    return await search.step(seqs, judge)
