"""The frozen, validated shape that all protocol data takes, and its common field types."""

import math
from typing import Annotated, Any, Self, TypeVar

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from holon_protocol import limits
from holon_protocol.errors import Invalid
from holon_protocol.packed import Packed, Unfit

T = TypeVar("T")

_set = object.__setattr__
_LEAST, _GREATEST = -(2**64), 2**64 - 1


class Value(BaseModel):
    """Unknown fields are ignored, so that versions can mix."""

    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", defer_build=True)

    @classmethod
    def parse(cls, decoded: object) -> Self:
        try:
            parsed: Self = cls.__pydantic_validator__.validate_python(decoded)
            return parsed
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(str(part)[:40] for part in first["loc"])
            raise Invalid("malformed", f"{cls.__name__} {place}: {first['msg']}") from None

    def plain(self) -> dict[str, Any]:
        """The map that goes on the wire. A field that is None is left out."""
        plain: dict[str, Any] = self.__pydantic_serializer__.to_python(self, exclude_none=True)
        return plain

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in some fields. An unknown field is a TypeError; values are not validated.

        It is `model_copy` at a third of the cost, and drops what was cached.
        """
        own, copy = vars(self), object.__new__(type(self))
        if len(own) > len(self.__pydantic_fields__):
            own = {name: own[name] for name in self.__pydantic_fields__}
        if len(merged := own | fields) > len(own) and (unknown := fields.keys() - self.__pydantic_fields__):
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        _set(copy, "__dict__", merged)
        _set(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(fields))
        _set(copy, "__pydantic_extra__", None)
        _set(copy, "__pydantic_private__", None)
        return copy


class Content(Value):
    """The content of an envelope that has a Payload among its fields."""

    def plain(self) -> dict[str, Any]:
        if Packed not in map(type, vars(self).values()):
            return super().plain()
        packed = {name: value for name, value in vars(self).items() if type(value) is Packed}
        return self.changed(**dict.fromkeys(packed, 0)).plain() | packed


class Trusted(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A frozen value that is made only from checked parts, where a Value or a dataclass would be too slow.

    Making or changing one takes a tenth of the time, and each envelope needs dozens. The collector does
    not see it, so nothing inside one may refer back to it.
    """

    def changed(self, **fields: Any) -> Self:
        return msgspec.structs.replace(self, **fields)


def check_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("the text is not valid Unicode; save or send it as UTF-8") from None
    return text


def check_data(value: Any, depth: int = 0) -> Any:
    """Accepts exactly what both JSON and our CBOR can hold. Gives a copy, which its source cannot alter."""
    if isinstance(value, str):
        check_text(value)
    elif isinstance(value, (dict, list)):
        if depth >= limits.DATA_DEPTH:
            raise ValueError(f"data may nest at most {limits.DATA_DEPTH} levels deep")
        if isinstance(value, list):
            return [check_data(item, depth + 1) for item in value] if value else []
        for key in value:
            if not isinstance(key, str):
                raise ValueError("the keys in data must be text")
            check_text(key)
        return {key: check_data(item, depth + 1) for key, item in value.items()}
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("numbers must be finite")
    elif isinstance(value, int):
        if not _LEAST <= value <= _GREATEST:
            raise ValueError("whole numbers must fit in 64 bits; send larger ones as text")
    elif type(value) is Packed:
        return check_data(value.unpack(), depth) if depth else value.unpack()
    elif value is not None:
        raise ValueError(
            value.problem if type(value) is Unfit else f"{type(value).__name__} is not JSON data"
        )
    return value


def check_payload(value: Any) -> Any:
    """As `check_data`, but packed data stays packed."""
    return value if value is None or type(value) is Packed else check_data(value)


# CBOR arrays decode as lists, which a strict tuple would refuse. Validation stops at the first bad item,
# since an error for each of two million would stall the node for seconds.
Items = Annotated[tuple[T, ...], Field(strict=False, fail_fast=True)]
Text = Annotated[str, AfterValidator(check_text)]
Data = Annotated[Any, AfterValidator(check_data)]
# Data that a node only carries. If it is large it is a Packed, which `unpacked` opens.
PAYLOAD = AfterValidator(check_payload)
Payload = Annotated[Any, PAYLOAD]
Hash = Annotated[bytes, Field(min_length=32, max_length=32)]
Count = Annotated[int, Field(ge=0, le=limits.COUNT)]
Ordinal = Annotated[int, Field(ge=1, le=limits.COUNT)]
TimeMs = Annotated[int, Field(ge=0, le=limits.TIME_MS)]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9._-]{0,63}$")]
NodeId = Annotated[str, StringConstraints(pattern=r"^[1-9A-HJ-NP-Za-km-z]{32,128}$")]
Address = Annotated[str, StringConstraints(pattern=r"^/[!-~]{1,255}$")]
Addresses = Annotated[Items[Address], Field(max_length=limits.ADDRESSES)]
