"""Puts a newly built store in the place of a home's old one, so that a power cut leaves one of them whole."""

import shutil
from pathlib import Path

from holon_node.core.atomic_files import sync_folder
from holon_node.core.home import Home


def draft_of(home: Home) -> Path:
    return home.path / ".store-new"


def swap(home: Home, keep_as: Path | None) -> None:
    """The draft is complete and closed. The old store is deleted, unless it is given a new name."""
    sync_folder(draft_of(home))
    draft_of(home).rename(_ready(home))
    sync_folder(home.path)
    home.store.rename(keep_as or _discarded(home))
    sync_folder(home.path)
    settle(home)


def settle(home: Home) -> None:
    """Finishes a swap that was cut short, and deletes what is left. Only a complete draft is used."""
    if draft_of(home).exists():
        shutil.rmtree(draft_of(home), ignore_errors=True)
    if (draft := _ready(home)).exists():
        if home.store.exists() and any(home.store.iterdir()):
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.replace(home.store)
            sync_folder(home.path)
    if _discarded(home).exists():
        shutil.rmtree(_discarded(home), ignore_errors=True)


def _ready(home: Home) -> Path:
    return home.path / ".store-ready"


def _discarded(home: Home) -> Path:
    return home.path / ".store-old"
