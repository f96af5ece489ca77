"""Small text files: prompts, policies, settings."""

from pathlib import Path

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB


def read_text(path: Path, limit: int = MAX_VALUE_BYTES) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except FileNotFoundError:
        beside = [other.name for other in path.parent.glob(f"*{path.suffix}")]
        raise BadInput(
            f"{path} does not exist. {suggestion(path.name, beside) if beside else 'Check the path.'}"
        ) from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read: {getattr(error, 'strerror', error)}. Name a text file.") from None
    if len(text.encode()) > limit:
        raise BadInput(f"{path} is over {limit // MIB} MiB, which is the limit.")
    return text
