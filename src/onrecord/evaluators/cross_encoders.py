"""Evaluators that have a local model read pairs of texts. The pairs of many cases go through it together."""

import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar

from onrecord.domain.calls import Model
from onrecord.domain.cases import Case
from onrecord.domain.errors import BadInput, describe
from onrecord.domain.metrics import Verdict
from onrecord.evaluators.base import Evaluator, Resolver
from onrecord.extras import missing_extra
from onrecord.providers import freeze_model, weights

Pair = tuple[str, str]
Logits = dict[str, float]  # by the model's label, in lower case

TEMPERATURE = 3  # logits are divided by this, since these models are surer than they are right

_CASES_AT_ONCE = 64
_TOKENS_AT_ONCE = 2048
_LONGEST_PAIR = 512  # tokens
_one_at_a_time = threading.Lock()  # a tokenizer is not safe in threads, and one batch uses every core


@dataclass(frozen=True)
class Reading:
    """What one case needs of the model, and how the model's outputs make its verdict."""

    pairs: list[Pair]
    conclude: Callable[[dict[Pair, Logits]], Verdict]
    follow_up: Callable[[dict[Pair, Logits]], list[Pair]] = lambda _: []  # what the first outputs leave in doubt


class CrossEncoded(Evaluator):
    default_model: ClassVar[str]
    model: Model

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        _check_installed()
        if "model" not in settings:
            return settings | {"model": freeze_model(Model(provider="local", model=cls.default_model))}
        how = "Its `model` names an entry of `models` such as {provider: local, model: " + cls.default_model + "}."
        try:
            model = resolver.model(str(settings["model"]))
        except BadInput as error:
            raise BadInput(f"{error.problem} The method `model` runs a cross-encoder. {how}", error.way_out) from None
        if model.provider != "local" or model.params:
            raise BadInput(f"The method `model` runs a local cross-encoder, which takes no params. {how}")
        return settings | {"model": model}

    def prepare(self) -> None:
        _check_installed()
        self.check_labels(self._encoder().labels)

    @abstractmethod
    def check_labels(self, labels: list[str]) -> None:
        """Raises BadInput if the model was trained for another task."""

    @abstractmethod
    def read(self, case: Case) -> Reading: ...

    def evaluate_batch(self, cases: Sequence[Case]) -> Iterator[Verdict]:
        for start in range(0, len(cases), _CASES_AT_ONCE):
            readings = [self._try_reading(case) for case in cases[start : start + _CASES_AT_ONCE]]
            # A failure here, such as lack of memory, says nothing of any case. It is raised, and nothing is stored.
            outputs = self._encoder().run(pair for reading in readings for pair in reading.pairs)
            outputs |= self._encoder().run([pair for reading in readings for pair in reading.follow_up(outputs)])
            yield from (self.checked(reading.conclude, outputs) for reading in readings)

    def _try_reading(self, case: Case) -> Reading:
        try:
            return self.read(case)
        except Exception as error:
            verdict = self.unscored(error)
            return Reading([], lambda _: verdict)

    def _encoder(self) -> "CrossEncoder":
        with _one_at_a_time:
            return load(self.model.model, self.model.revision or "")


@dataclass(frozen=True)
class CrossEncoder:
    tokenizer: Any
    network: Any
    labels: list[str]

    def run(self, pairs: Iterable[Pair]) -> dict[Pair, Logits]:
        import torch

        outputs: dict[Pair, Logits] = {}
        with _one_at_a_time, torch.inference_mode():
            tokens = {pair: self._tokens(pair) for pair in dict.fromkeys(pairs)}
            waiting = sorted(tokens, key=lambda pair: -len(tokens[pair]["input_ids"]))  # like lengths pad least
            while waiting:
                size = _TOKENS_AT_ONCE // len(tokens[waiting[0]]["input_ids"])
                batch, waiting = waiting[:size], waiting[size:]
                padded = self.tokenizer.pad([tokens[pair] for pair in batch], return_tensors="pt")
                for pair, logits in zip(batch, self.network(**padded).logits.tolist(), strict=True):
                    # The last digits depend on what else is in the batch.
                    outputs[pair] = {label: round(logit, 2) for label, logit in zip(self.labels, logits, strict=True)}
        return outputs

    def _tokens(self, pair: Pair) -> Any:
        texts = (re.sub("[\ud800-\udfff]", "\ufffd", text) for text in pair)
        return self.tokenizer(*texts, truncation=True, max_length=min(_LONGEST_PAIR, self.tokenizer.model_max_length))


def _check_installed() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise missing_extra("local", "The method `model`, unlike `lexical`,")


@cache
def load(name: str, revision: str) -> CrossEncoder:
    folder = weights.fetch(name, revision)
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    only_these_files = {"local_files_only": True, "trust_remote_code": False}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **only_these_files)
        network, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, **only_these_files
        )
    except Exception as error:  # transformers has no error type of its own
        raise BadInput(f"The model {name!r} cannot be loaded as a cross-encoder: {describe(error):.300}") from error
    if report["missing_keys"]:  # transformers fills them with random numbers
        raise BadInput(f"The weights of {name!r} are not those of a cross-encoder. Choose another model.")
    labels = network.config.id2label
    return CrossEncoder(tokenizer, network, [labels[place].lower() for place in sorted(labels)])
