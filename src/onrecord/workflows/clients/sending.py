"""One HTTP request, whichever client makes it."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, Protocol

Fault = Literal["unreachable", "timeout", "bad_response"]


def no_response(reason: str) -> str:
    """Gives a step's error. The reason is the name of the client's exception, if it raised one."""
    return f"No response came ({reason})."


def raised_in(text: str, errors: ModuleType, base: type) -> Any:
    """Gives the client's exception that a step's error names, since code may catch only that one. Else None."""
    named = re.fullmatch(r"No response came \((\w+)\)\.", text)
    kind = getattr(errors, named[1], None) if named else None
    return kind if isinstance(kind, type) and issubclass(kind, base) else None


@dataclass(frozen=True)
class Given:
    """A response that the client is handed in place of the network's. With a `fault`, none came."""

    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    fault: Fault | None = None
    error: str = ""


class Tap(Protocol):
    """Is shown a response as the application reads it."""

    def begin(self, status: int, headers: Any) -> None: ...

    def saw(self, chunk: bytes) -> bytes: ...

    def end(self, error: BaseException | None = None) -> None: ...

    async def end_async(self, error: BaseException | None = None) -> None: ...


class Sending(ABC):
    """What one client's hook provides. For an async client, `read_body`, `send` and `watch` are coroutines."""

    method: str
    address: str
    headers: dict[str, str]
    body: bytes | None  # None while it is a stream that has not been read

    @abstractmethod
    def read_body(self) -> Any:
        """Reads a body that is a stream into `body`, and leaves the request fit to be sent."""

    @abstractmethod
    def send(self) -> Any:
        """Sends it as the client would have, and gives the client's response."""

    @abstractmethod
    def watch(self, response: Any, tap: Tap) -> Any:
        """Shows the tap all that is read of the response, and when that ends."""

    @abstractmethod
    def response_of(self, given: Given) -> Any:
        """Makes the client's own kind of response."""

    @abstractmethod
    def error_of(self, fault: Fault, text: str) -> Exception:
        """Makes the error that the client raises for this fault."""

    @abstractmethod
    def fault_of(self, error: Exception) -> Fault:
        """Says which fault an error of the client stands for."""

    def handed(self, given: Given) -> Any:
        if given.fault:
            raise self.error_of(given.fault, given.error)
        return self.response_of(given)
