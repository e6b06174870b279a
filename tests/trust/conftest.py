import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def bitcoin_otc() -> Path:
    path = REPOSITORY.parent / "shared" / "data" / "bitcoin-otc.csv"
    if not path.exists():
        reason = f"{path} is absent: the Bitcoin OTC ratings are not part of this repository"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return path
