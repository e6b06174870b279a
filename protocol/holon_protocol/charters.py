"""What a holon is for, and the labels that it goes by."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from holon_protocol.values import Items, Text, Value

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def check_name(name: str) -> str:
    if not 1 <= len(name) <= 64 or _CONTROL.search(name) or name != name.strip(" "):
        raise ValueError("use 1 to 64 characters, with no control character and no space at either end")
    if name.startswith(("did:", "/", "-")):
        raise ValueError("it must not start with 'did:', '/' or '-'")
    return name


def check_domain(domain: str) -> str:
    if re.search("[A-Z,]", check_name(domain)):
        raise ValueError("write one domain at a time, in lower case and with no comma")
    return domain


Name = Annotated[Text, AfterValidator(check_name)]
Domain = Annotated[Text, AfterValidator(check_domain)]
Purpose = Annotated[Text, Field(max_length=2000)]
Accountabilities = Annotated[Items[Annotated[Text, Field(max_length=500)]], Field(max_length=32)]


class Charter(Value):
    purpose: Purpose = ""
    domains: Annotated[Items[Domain], Field(max_length=32)] = ()
    accountabilities: Accountabilities = ()
