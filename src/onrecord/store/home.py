"""Where a workspace lives."""

import os
from pathlib import Path

from onrecord.domain.errors import BadInput

FOLDER = ".onrecord"


def find_home(given: str | os.PathLike[str] | None = None) -> Path:
    """Returns the given folder, else ONRECORD_HOME, else the nearest `.onrecord` at or above here, else one here."""
    if named := given or os.environ.get("ONRECORD_HOME"):
        return Path(named).expanduser().absolute()
    here = Path.cwd()
    return next((folder / FOLDER for folder in (here, *here.parents) if (folder / FOLDER).is_dir()), here / FOLDER)


def has_database(home: Path) -> bool:
    return os.path.exists(home / "onrecord.db")  # noqa: PTH110 - it is False, not an error, in an unreadable folder


def prepare_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()):  # a folder that holds other things is not ours to hide
            home.chmod(0o700)
            (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise BadInput(f"{home} cannot be the workspace: {error.strerror}. Set ONRECORD_HOME to a folder.") from None
