"""A python evaluator that arrived over HTTP. It is imported and called only in a subprocess, which runs this file."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from onrecord.domain.cases import Case, CaseStep
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import as_text, decode, encode
from onrecord.evaluators.base import CallModel, Unscorable, in_range
from onrecord.evaluators.python import Python
from onrecord.workflows.confinement import bare_environment

_LONGEST_S = 600


class CannotScore(BadInput):
    """The evaluator does not work here, which says nothing about the answer."""


class ConfinedPython(Python):
    def prepare(self) -> None:
        """Does nothing, since nothing is imported in this process."""

    async def score(self, cases: Sequence[Case], call_model: CallModel) -> list[Verdict]:
        order = encode({"settings": self.model_dump(by_alias=True), "cases": [asdict(case) for case in cases]})
        try:
            said = decode(await _ask_subprocess(order))
            if "error" in said:
                raise CannotScore(as_text(said["error"]))
            return [self._checked(*verdict) for _, verdict in zip(cases, said["verdicts"], strict=True)]
        except (ValueError, TypeError, KeyError, TimeoutError, Unscorable):
            raise CannotScore(f"The process of the evaluator {self.name} gave no score.") from None

    def _checked(self, score: Any, reason: Any) -> Verdict:
        return Verdict(
            {self.name: None if score is None else in_range(score, self.metrics[0])}, as_text(reason) or None
        )


async def _ask_subprocess(order: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="onrecord-") as scratch:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=scratch,
            env=bare_environment(scratch),
            start_new_session=True,
        )
        try:
            return (await asyncio.wait_for(process.communicate(order), _LONGEST_S))[0]
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _score_here(order: dict[str, Any]) -> dict[str, Any]:
    evaluator = Python.model_validate(order["settings"])
    try:
        evaluator.prepare()
    except BadInput as error:
        return {"error": str(error)}
    cases = [Case(**case | {"steps": list(map(CaseStep, case["steps"]))}) for case in order["cases"]]
    verdicts = await evaluator.score(cases, NotImplemented)
    return {"verdicts": [[verdict.scores[evaluator.name], verdict.reason] for verdict in verdicts]}


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)  # what the function prints must not get into the answer
        out.write(encode(asyncio.run(_score_here(decode(sys.stdin.buffer.read())))))
