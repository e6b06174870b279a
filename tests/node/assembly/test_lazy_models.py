from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from holon_node.assembly.lazy_models import lazy_models
from holon_protocol.values import Value


def lazy(base, **fields):
    with lazy_models():
        model = create_model("Bed", __base__=base, __module__="holon_garden", **fields)
    assert not isinstance(vars(model)["__pydantic_fields__"], dict), "was PYDANTIC raised with pydantic?"
    return model


def test_a_lazy_model_has_its_own_fields_and_its_parents():
    parent = lazy(Value, name=(str, "bed"))
    child = lazy(parent, plants=(int, Field(default=1, le=9)))
    assert child().model_dump() == {"name": "bed", "plants": 1}
    assert hash(child()) == hash(child()) != hash(child(plants=2))
    with pytest.raises(ValidationError):
        child(plants=10)


def test_a_failure_half_way_loses_no_default(monkeypatch):
    model = lazy(Value, name=(str, "bed"), plants=(int, ...))
    real = FieldInfo.from_annotated_attribute

    def fails_for_plants(annotation, *positional, **named):
        if annotation is int:
            raise RecursionError
        return real(annotation, *positional, **named)

    with monkeypatch.context() as patched, pytest.raises(RecursionError):
        patched.setattr(FieldInfo, "from_annotated_attribute", fails_for_plants)
        model(plants=1)
    assert model(plants=1).name == "bed"


def test_threads_that_ask_at_once_all_get_the_whole_model():
    fields = {f"bed_{each}": (int, each) for each in range(1000)}
    model = lazy(Value, **fields)
    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda _: [each.default for each in model.model_fields.values()], range(4)))
    assert seen == [list(range(1000))] * 4
