import pytest

from holon_protocol.devices import Bucket
from holon_protocol.errors import Invalid

BUCKET = {"age_s": 60, "count": 2, "mean": 23.25, "low": 23, "high": 23.5}


@pytest.mark.parametrize("field", ["age_s", "mean", "low", "high"])
def test_an_integer_that_a_float_would_round_is_malformed(field):
    assert getattr(Bucket.parse(BUCKET | {field: 2**53 - 1}), field) == 2**53 - 1
    with pytest.raises(Invalid):
        Bucket.parse(BUCKET | {field: 2**53 + 1})
