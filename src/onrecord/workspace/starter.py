"""The experiment that `init` writes."""

from importlib.resources import files
from pathlib import Path

from onrecord.domain.errors import BadInput

_FILES = ("experiment.yaml", "cases.csv")


def write_starter(folder: Path) -> list[Path]:
    paths = [folder / name for name in _FILES]
    try:
        if taken := next((path for path in paths if path.exists() or path.is_symlink()), None):
            raise BadInput(f"{taken} is already there, and nothing was written. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes((files("onrecord") / "template" / path.name).read_bytes())
    except OSError as error:
        raise BadInput(f"{folder} cannot be written to: {error.strerror}. Name another folder.") from None
    return paths
