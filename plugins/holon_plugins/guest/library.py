"""The library that code can import. Only what the build imports exists in the component."""

import encodings
import importlib
import io
import pkgutil
import sys
from base64 import b64decode
from contextlib import suppress

from holon._host import call

MODULES = """
    abc array ast base64 binascii bisect calendar cmath codecs collections collections.abc colorsys
    configparser contextlib copy csv dataclasses datetime dateutil.rrule decimal difflib email email.message
    email.parser email.policy email.utils enum fnmatch fractions functools graphlib gzip hashlib heapq hmac
    html html.parser inspect io ipaddress itertools json keyword logging math numbers operator os pathlib
    pickle pprint queue random re secrets shlex socket sqlite3 statistics string struct sys tarfile textwrap
    time tomllib traceback types typing unicodedata urllib.parse uuid warnings weakref xml.etree.ElementTree
    zipfile zlib zoneinfo
""".split()  # noqa: SIM905

# What those import only when first used.
_LATE = """
    __future__ _strptime _pylong _suggestions _colorize annotationlib email.contentmanager email.generator
    email.headerregistry pyexpat xml.parsers.expat stringprep tokenize copyreg locale
""".split()  # noqa: SIM905


def import_all() -> None:
    for name in MODULES:
        importlib.import_module(name)
    codecs = [f"encodings.{each.name}" for each in pkgutil.iter_modules(encodings.__path__)]
    for name in _LATE + codecs:
        with suppress(ImportError):  # some codecs exist only on Windows
            importlib.import_module(name)
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = _zone_from_host


def _zone_from_host(key: str) -> io.BytesIO:
    """The rules change several times a year, and the component has no files to keep them in."""
    if (rules := call("zone", {"name": key})) is None:
        raise sys.modules["zoneinfo"].ZoneInfoNotFoundError(f"No time zone is called {key}")
    return io.BytesIO(b64decode(rules))
