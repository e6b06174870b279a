import pytest

from tests.needs import shared_file


@pytest.fixture(scope="session")
def bitcoin_otc():
    return shared_file("data/bitcoin-otc.csv")
