"""The standard library that code can import. Only what the build imports exists in the component."""

import encodings
import importlib
import pkgutil
from contextlib import suppress

MODULES = """
    abc array ast base64 binascii bisect calendar cmath codecs collections collections.abc colorsys
    configparser contextlib copy csv dataclasses datetime decimal difflib email email.message email.parser
    email.policy email.utils enum fnmatch fractions functools graphlib gzip hashlib heapq hmac html
    html.parser inspect io ipaddress itertools json keyword logging math numbers operator os pathlib pickle
    pprint queue random re secrets shlex socket sqlite3 statistics string struct sys tarfile textwrap time
    tomllib traceback types typing unicodedata urllib.parse uuid warnings weakref xml.etree.ElementTree
    zipfile zlib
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
