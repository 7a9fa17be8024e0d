"""The pages of the manual that a reader types along with."""

from tests.support.guides import ROOT, follow
from tutti.cli.commands.sandbox import DEFAULT_FLEET
from tutti.cluster.files import read_documents
from tutti.model.fleet import parse_fleet


async def test_the_guide_is_true(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    await cluster.add_fleet(parse_fleet([DEFAULT_FLEET]))
    assert await follow(cluster, "getting-started.md") > 10


async def test_the_example_of_three_teams_is_true(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    await cluster.add_fleet(parse_fleet(read_documents(ROOT / "examples/three-teams/fleet.yaml")))
    assert await follow(cluster, "queues.md") > 10
