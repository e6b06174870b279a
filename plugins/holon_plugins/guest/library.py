"""The library that code can import. Only what the build imports exists in the component."""

import encodings
import importlib
import io
import marshal
import pkgutil
import select
import sys
import zlib
from base64 import b64decode
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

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

# What packages commonly import, if only for a feature that cannot work here. These are kept compressed until
# they are imported, because every instance's memory limit counts all that the build has imported.
SHELVED = """
    argparse concurrent contextvars email filecmp fileinput getopt getpass gettext glob html http importlib
    mimetypes netrc optparse platform plistlib quopri sched selectors shutil signal sre_compile sre_constants
    sre_parse string subprocess sysconfig tempfile threading timeit urllib wave xml _threading_local
""".split()  # noqa: SIM905


class _Shelf:
    def __init__(self) -> None:
        self._modules: dict[str, tuple[bool, bytes]] = {}

    def fill(self, library: Path) -> None:
        for top in SHELVED:
            for file in (*library.glob(f"{top}.py"), *library.glob(f"{top}/**/*.py")):
                name = ".".join(file.relative_to(library).with_suffix("").parts).removesuffix(".__init__")
                if name not in sys.modules:
                    code = compile(file.read_bytes(), f"<{name}>", "exec", dont_inherit=True, optimize=2)
                    self._modules[name] = file.stem == "__init__", zlib.compress(marshal.dumps(code))

    def drop_imported(self) -> None:
        # Markdown runs html.parser a second time, through its spec, to get a copy that it can patch.
        sys.modules["html.parser"].__spec__ = self.find_spec("html.parser")
        for name in sys.modules.keys() - {"html.parser"}:
            self._modules.pop(name, None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        return ModuleSpec(name, self, is_package=self._modules[name][0])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(zlib.decompress(self._modules[module.__name__][1])), vars(module))


def import_all() -> None:
    # First, so that the imports reuse the memory that compiling needed.
    shelf = _Shelf()
    shelf.fill(Path(pkgutil.__file__).parent)
    for name in MODULES:
        importlib.import_module(name)
    codecs = [f"encodings.{each.name}" for each in pkgutil.iter_modules(encodings.__path__)]
    for name in _LATE + codecs:
        with suppress(ImportError):  # some codecs exist only on Windows
            importlib.import_module(name)
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = _zone_from_host
    shelf.drop_imported()
    sys.meta_path.append(shelf)
    vars(select).pop("poll", None)  # importing selectors would try it, and the host refuses every wait


def _zone_from_host(key: str) -> io.BytesIO:
    """The rules change several times a year, and the component has no files to keep them in."""
    if (rules := call("zone", {"name": key})) is None:
        raise sys.modules["zoneinfo"].ZoneInfoNotFoundError(f"No time zone is called {key}")
    return io.BytesIO(b64decode(rules))
