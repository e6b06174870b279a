from scripts.compatibility.public_surface import surface
from tests.needs import REPOSITORY


def test_no_public_name_comes_or_goes_by_accident():
    """To add one, renew the list as scripts/compatibility/public_surface.py says. None may go."""
    assert list(surface()) == (REPOSITORY / "tests/public_surface.txt").read_text().splitlines()
