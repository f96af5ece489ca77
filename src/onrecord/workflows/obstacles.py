"""Finds, while an execution is recorded, what will stop its replay."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from onrecord.domain.conversations import asked_in, words_in
from onrecord.domain.executions import Step
from onrecord.domain.values import decode, encode
from onrecord.providers.wire import MALFORMED, api_of

UNFROZEN_FILE = (
    "{} reads a file in the application's folder that is not frozen. Name the file in files=[…] on the workflow, "
    "or read it with onrecord.artifact or in a read-only tool."
)


def tools_hiding_the_model(steps: Sequence[Step]) -> list[str]:
    """Names the tools that hold all of an execution's model calls. Beside a chat model, embeddings do not count."""
    calls = [step for step in steps if step.kind == "model"]
    calls = [step for step in calls if api_of(step.target or "") != "embeddings"] or calls
    return list(dict.fromkeys(step.within or "" for step in calls)) if all(step.within for step in calls) else []


def calls_inside_tools(steps: Sequence[Step]) -> list[Step]:
    """Gives the model calls that a replay cannot make again, apart from embeddings."""
    calls = (step for step in steps if step.kind == "model" and step.within)
    return [step for step in calls if api_of(step.target or "") != "embeddings"]


def obstacles_in(steps: Sequence[Step]) -> Iterator[str]:
    calls = [step for step in steps if step.kind == "model"]
    if tools := tools_hiding_the_model(steps):
        yield (
            f"Its model is called only inside {tools[0]}, whose result a replay takes from the record, so "
            "only a playback works. Call the model outside any tool."
        )
    if any(_continues_another(step, calls) for step in calls if not step.within):
        yield (
            "A request continues a response of an earlier execution, which the vendor keeps only for a time. "
            "Send the earlier turns in the request."
        )


class EarlierTurns:
    """Notices a request that holds an earlier execution's answer, which only the process's memory can have supplied."""

    def __init__(self) -> None:
        self._answers: deque[int] = deque(maxlen=10_000)  # their hashes

    def obstacles_in(self, steps: Sequence[Step], given: Callable[[], str]) -> Iterator[str]:
        """`given` gives, as JSON, all that the execution was handed on the record."""
        calls = [step for step in steps if step.kind == "model"]
        if calls and self._answers and '"assistant"' in calls[0].request:
            earlier = [text for text in _assistant_turns(calls[0]) if hash(text) in self._answers]
            if any(encode(text).decode()[1:-1] not in given() for text in earlier):
                yield (
                    "A request holds an earlier turn that the process kept in memory. Pass the conversation as an "
                    "argument, or read it with onrecord.state."
                )
        self._answers.extend(hash(step.text) for step in calls if step.text)


def _assistant_turns(call: Step) -> list[str]:
    with suppress(*MALFORMED):
        return [words_in(one) for one in asked_in(decode(call.request)) or [] if one["role"] == "assistant"]
    return []


def _continues_another(step: Step, calls: Sequence[Step]) -> bool:
    with suppress(*MALFORMED):
        if '"previous_response_id"' in step.request and (earlier := decode(step.request)["previous_response_id"]):
            return not any(earlier in (one.response or "") for one in calls[: calls.index(step)])
    return False
