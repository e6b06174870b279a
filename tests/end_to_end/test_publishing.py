"""`demo publishing`: a team of teams in three processes, one of which is killed."""

import pytest

from tests.end_to_end.processes import Node
from tests.kit.model_server import ModelServer


@pytest.mark.slow
def test_a_team_of_teams_on_three_nodes_finishes_although_one_member_is_killed(tmp_path):
    with Node(tmp_path / "home") as node:
        told = node.run("demo", "publishing", "--once").stdout
    assert "runs on code tracks" in told and "takes the part back from ben" in told
    assert "replaced by cleo" in told
    assert "algae need light" in told and "approved by anna" in told
    assert "Editor's desk" in told and told.count("/#login=") == 2


@pytest.mark.slow
def test_the_demo_uses_a_model_that_it_is_given(tmp_path):
    with Node(tmp_path / "home") as node, ModelServer() as server:
        server.script("A litre a millimetre.", when="The search found", forever=True)
        writer = server.script("Roofs give water.", when="Write an article", forever=True)
        told = node.run("demo", "publishing", "--once", "--model", "small", "--url", server.url).stdout
    assert "think with small" in told and "| Roofs give water." in told
    assert "A litre a millimetre." in writer.requests[0].messages[0].text
