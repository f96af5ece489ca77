"""Freezes, stores, loads and runs an evaluator, as a run does."""

import asyncio
from functools import cache

from onrecord.domain.calls import Model
from onrecord.domain.cases import Case
from onrecord.domain.code import FrozenCode
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.evaluators import freeze_evaluator, load_evaluator
from tests.support.needs import need_model

JUDGE = Model(provider="openai", model="judge-1", params={"temperature": 0})


class Files:
    def __init__(self, files=None, judge=JUDGE):
        self.files, self.judge = files or {}, judge

    def code(self, reference):
        path, function = reference.split(":")
        module = path.removesuffix(".py").replace("/", ".")
        return FrozenCode(module=module, function=function, files=self.files)

    def text(self, path):
        if path not in self.files:
            raise BadInput(f"There is no file {path}.")
        return self.files[path]

    def model(self, name):
        return self.judge


class Replying:
    """A judge's model that always says the same, and keeps what it was sent."""

    def __init__(self, reply):
        self.reply, self.requests = reply, []

    async def __call__(self, model, messages):
        self.requests.append((model, messages))
        if isinstance(self.reply, BaseException):
            raise self.reply
        return self.reply


def freeze(settings, files=None):
    return decode(encode(freeze_evaluator(settings, Files(files))))


def build(settings, files=None):
    return load_evaluator(freeze(settings, files))


def case(output, row=None, **roles):
    return Case(input=row or {}, output=output, **roles)


def verdicts(evaluator, cases, call_model=None):
    return asyncio.run(evaluator.score(cases, call_model))


def verdict(settings, output, *, files=None, call_model=None, **roles):
    return verdicts(build(settings, files), [case(output, **roles)], call_model)[0]


def score(settings, output, **rest):
    return next(iter(verdict(settings, output, **rest).scores.values()))


DEFAULT_MODELS = {
    "groundedness": "cross-encoder/nli-deberta-v3-xsmall",
    "answer_relevance": "cross-encoder/ms-marco-MiniLM-L6-v2",
}


@cache
def local(kind, method):
    """Built once, since a model's revision is looked up each time."""
    if method == "model":
        need_model(DEFAULT_MODELS[kind])
    return build({"type": kind, "method": method})
