import dataclasses
import inspect
from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from holon_node.assembly.lazy_dataclasses import lazy_dataclasses


@pytest.mark.parametrize("slots", [False, True])
def test_a_lazy_dataclass_behaves_like_any_other(slots):
    with lazy_dataclasses():

        @dataclass(frozen=True, order=True, slots=slots)
        class Bed:
            name: str
            plants: tuple[str, ...] = field(default_factory=tuple, kw_only=True)

        @dataclass(frozen=True, slots=slots)
        class Raised(Bed):
            height_m: float = 0.5

    class Plain(Bed):
        pass

    if hasattr(dataclasses, "_create_fn"):
        assert not inspect.isfunction(vars(Bed)["__init__"])
    assert Plain("a").name == "a" and inspect.isfunction(vars(Bed)["__init__"])
    assert list(inspect.signature(Raised).parameters) == ["name", "height_m", "plants"]
    assert len({Bed("a"), Bed("a"), Bed("b"), Raised("a")}) == 3 and Bed("a") < Bed("b")
    assert repr(replace(Raised("a"), height_m=1.0)).endswith("Raised(name='a', plants=(), height_m=1.0)")
    with pytest.raises(FrozenInstanceError):
        Raised("a").name = "b"
    with pytest.raises(FrozenInstanceError):
        del Bed("a").name
    with pytest.raises(TypeError, match=r"Bed.__init__\(\) missing"):
        Bed()


def test_later_dataclasses_are_left_alone():
    before = dict(vars(dataclasses))
    with pytest.raises(ImportError), lazy_dataclasses():
        raise ImportError
    assert vars(dataclasses) == before
