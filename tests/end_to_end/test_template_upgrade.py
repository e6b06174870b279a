"""`template upgrade`, on a holon that a released version made."""

from tests.end_to_end.releases import ReleasedNode
from tests.kit.cli import InProcessCli


def test_a_bed_that_the_release_made_and_its_owner_edited_upgrades_from_the_command_line(release, tmp_path):
    old, home = ReleasedNode(tmp_path / "home", release), InProcessCli(tmp_path / "home")
    devices = ("--set", "soil=zigbee2mqtt=bed1 field=soil_moisture", "--set", "valve=tasmota=valve1")
    old.run("new", "bed", "--from", "irrigation", *devices, "--set", "seconds=90")
    text = old.run("config").stdout
    for edit in [
        ("dry_below = 30", "dry_below = 40"),
        ("below = 15", "below = 10"),
        ('"5m"\nmax_p', '"4m"\nmax_p'),
    ]:
        assert edit[0] in text
        text = text.replace(*edit)
    (tmp_path / "holon.toml").write_text(text)
    old.run("apply", tmp_path)

    shown = home.complete("template", "upgrade", stdin="")
    assert shown.returncode == 1 and "+parched_below = 10" in shown.stderr and "add --yes" in shown.stderr
    assert home.json("template", "upgrade", "--dry-run")["state"] == "ready"
    assert home.json("config")["text"] == text
    assert home.json("template", "upgrade", "--yes")["state"] == "applied"
    values = {each["name"]: each["value"] for each in home.json("settings")}
    assert (values["dry_below"], values["parched_below"], values["seconds"]) == (40, 10, 90)
    assert home.json("config")["values"]["outputs"]["valve"]["max_on"] == "4m"
    assert "already" in home.run("template", "upgrade").stdout
