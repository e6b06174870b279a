"""These fail when a feature adds state that a move would leave behind."""

import pytest

from holon_node.core.holons import Holon
from tests.kit.ports import OF_NODE, Store

# Add a table here only if a holon loses nothing by leaving its rows behind.
STAYS = {
    "made again on arrival": "holons holon_names routes_by_node",
    "copied for the holon by the move": "seats addresses timers",
    "the node's own books": "holon_count absent remains departures arrivals forwards network_settings",
    "logins and tokens, which are to this node": "web_logins web_opening tokens program_listener",
    "backups, which are of the whole node": "backup_targets backup_outcomes backup_allowances",
    "holons that are being removed, and so cannot move": "removals",
    "others' mail, which its senders still have": "mailboxes parcels parcel_contents parcel_numbers",
}


def test_each_table_of_the_node_has_a_reason_to_stay_behind():
    assert {table for tables in STAYS.values() for table in tables.split()} == OF_NODE


def test_an_arrival_sets_all_that_the_node_lists_about_a_holon():
    made_again = {"prefix", "id", "name", "signed_seat", "signed_card", "hold"}
    # Children and stand-ins cannot move. A team that does leaves its founder.
    only_of_children = {"parent", "retired", "stands_in"}
    assert set(Holon.model_fields) == made_again | only_of_children


async def test_the_kit_fails_a_test_that_writes_outside_a_holons_prefix(cluster):
    store = Store()
    store.restore((await cluster.holon("alder")).machine.store.contents())
    with pytest.raises(pytest.fail.Exception, match="lacks a holon's prefix"):
        await store.commit({"tasks": {b"did:key:z6Mk": b""}})
