"""Recognises the libraries that fetch credentials and sign requests, whose work is neither evidence nor an effect."""

from traceback import walk_tb
from types import FrameType

# What frozen code is handed where it gets no real credential. It looks like a key, so that it is redacted like one.
STAND_IN = "onrecord0stand0in0for0a0credential"

_FETCHING = (
    "anthropic.lib.credentials.", "azure.identity.", "botocore.auth.", "botocore.credentials.", "botocore.tokens.",
    "google.auth.", "google.oauth2.", "msal.", "msal_extensions.",
)  # fmt: skip
_SENDING = ("google.auth.transport.", "google.auth.aio.transport.")  # these carry the application's own requests too
_DATING = (*_FETCHING, "aiobotocore.", "authlib.", "azure.core.", "botocore.", "jwt.", "oauthlib.")


def module_of(frame: FrameType) -> str:
    """Gives the name of a frame's module with a dot after it, so that a prefix matches whole names only."""
    return f"{frame.f_globals.get('__name__')}."


def fetches_credentials(frame: FrameType) -> bool:
    return (module := module_of(frame)).startswith(_FETCHING) and not module.startswith(_SENDING)


def needs_real_clock(frame: FrameType) -> bool:
    """Whether this code dates a signature or checks a token's expiry."""
    return module_of(frame).startswith(_DATING)


def is_credential_failure(error: BaseException | None) -> bool:
    """Whether an error, or one that led to it, was raised while a credential was fetched."""
    seen: set[int] = set()
    while error and id(error) not in seen:
        if any(fetches_credentials(frame) for frame, _ in walk_tb(error.__traceback__)):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
