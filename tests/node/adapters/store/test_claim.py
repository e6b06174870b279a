"""Taking a home."""

import stat

import pytest

from holon_node.adapters.store.claim import HomeInUse, claim
from holon_node.core.errors import HolonError
from holon_node.core.home import Home


def test_a_home_is_claimed_by_one_at_a_time(tmp_path):
    home = Home(tmp_path / "not" / "yet" / "there")
    with claim(home), pytest.raises(HomeInUse), claim(home):
        pass
    with claim(home):
        pass


def test_a_copied_home_is_made_private_again(tmp_path):
    home = Home(tmp_path)
    for folder in (home.keys, home.store):
        folder.mkdir()
        folder.chmod(0o755)
        (folder / "file").touch()
        (folder / "file").chmod(0o644)
    with claim(home):
        for folder in (home.keys, home.store):
            assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, folder / "file")] == [0o700, 0o600]


def test_a_file_in_place_of_a_home_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HolonError, match="cannot be used as a home"), claim(Home(tmp_path / "file")):
        pass
