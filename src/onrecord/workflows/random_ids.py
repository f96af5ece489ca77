"""Notes the random ids that frozen code makes, which are no difference from those that its source made."""

import secrets
import uuid
from collections.abc import Callable
from functools import wraps
from typing import Any

from onrecord.workflows.scope import latest

_MOST = 10_000


def _noting(make: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make)
    def make_and_note(*args: Any, **kwargs: Any) -> Any:
        made = make(*args, **kwargs)
        if (scope := latest()) and scope.within != "onrecord" and len(scope.invocation.random_ids) < _MOST:
            scope.invocation.random_ids.append(str(made))
        return made

    return make_and_note


def install() -> None:
    for module, names in ((uuid, ["uuid1", "uuid4", "uuid6", "uuid7"]), (secrets, ["token_hex", "token_urlsafe"])):
        vars(module).update({name: _noting(getattr(module, name)) for name in names if hasattr(module, name)})
