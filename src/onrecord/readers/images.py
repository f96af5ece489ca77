"""Reads an image that a prompt names."""

import base64
from pathlib import Path

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB

_LARGEST = MAX_VALUE_BYTES * 3 // 4  # base64 adds a third
_STARTS = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}


def read_image(path: Path) -> str:
    """Gives the file as a data: URL. Its content says the type, since providers refuse one that is misnamed."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise BadInput(f"The image {path} cannot be read: {error.strerror}.") from None
    if len(data) > _LARGEST:
        raise BadInput(f"The image {path} is over {_LARGEST // MIB} MiB, which is the limit. Make it smaller.")
    form = "webp" if data[8:12] == b"WEBP" else next((_STARTS[one] for one in _STARTS if data.startswith(one)), None)
    if form is None:
        raise BadInput(f"{path} is not a PNG, JPEG, GIF or WebP image. Save it as one of those.")
    return f"data:image/{form};base64,{base64.b64encode(data).decode()}"
