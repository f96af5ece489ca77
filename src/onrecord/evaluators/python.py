"""The user's own scoring function, run from its frozen source."""

import asyncio
import inspect
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, reduce
from typing import Any, ClassVar

from onrecord.domain.cases import Case
from onrecord.domain.code import FrozenCode
from onrecord.domain.errors import BadInput, describe
from onrecord.domain.metrics import Verdict
from onrecord.evaluators.base import CallModel, Resolver, Unscorable, UserDefined, in_range
from onrecord.evaluators.importing import import_frozen


class _PrintsToStderr:
    """Redirects stdout to stderr, and stays right when its uses overlap and end in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stdout, sys.stdout = sys.stdout, sys.stderr
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.stdout = self._stdout


_prints_to_stderr = _PrintsToStderr()
_one_at_a_time = threading.Lock()  # a scorer is rarely written with threads in mind


class Python(UserDefined):
    revision: ClassVar[int] = 2
    function: FrozenCode

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        if not isinstance(settings.get("function"), str):
            raise BadInput('The evaluator python needs the setting `function`, such as "checks.py:score".')
        code = resolver.code(settings["function"])
        reads_label = any(re.search(r"\.expected\b", source) for source in code.files.values())
        return {"needs": ["expected"] if reads_label else []} | settings | {"function": code}

    def reads_steps(self, case: Case) -> bool:
        return True

    @cached_property
    def _callable(self) -> Callable[[Case], Any]:
        with _prints_to_stderr:
            found: Any = reduce(getattr, self.function.function.split("."), import_frozen(self.function))
        return found  # type: ignore[no-any-return]

    def prepare(self) -> None:
        title = f"The function {self.function.module}:{self.function.function}"
        try:
            function = self._callable
        except (Exception, SystemExit) as error:
            problem = re.sub(r"onrecord_frozen_\w+\.", "", describe(error))
            raise BadInput(f"{title} of the evaluator {self.name} failed to import: {problem}") from error
        try:
            inspect.signature(function).bind("case")
        except (TypeError, ValueError):
            raise BadInput(f"{title} must take one argument, the case.") from None

    async def score(self, cases: Sequence[Case], call_model: CallModel) -> list[Verdict]:
        with _prints_to_stderr:
            return [await self._score_one(case) for case in cases]

    async def _score_one(self, case: Case) -> Verdict:
        try:
            result = await asyncio.to_thread(self._call, case)
            return self._verdict(await result if inspect.isawaitable(result) else result)
        except (Exception, SystemExit) as error:
            return self.unscored(error)

    def _call(self, case: Case) -> Any:
        try:
            with _one_at_a_time, _prints_to_stderr:
                return self._callable(deepcopy(case))  # other evaluators see the same case
        except StopIteration as error:  # a future cannot carry it, and would never finish
            raise Unscorable(f"The evaluator raised {describe(error)}") from None

    def _verdict(self, result: Any) -> Verdict:
        if not isinstance(result, Mapping):
            result = {"score": result}
        if "score" not in result:
            raise Unscorable("The function returned a mapping without `score`.")
        reason = None if result.get("reason") is None else str(result["reason"])
        if result["score"] is None and reason:
            raise Unscorable(reason)
        return self.scored(in_range(result["score"], self.metrics[0]), reason)
