"""Everything that can be found wrong before the first call."""

import os
import re

from onrecord.analysis.ranking import check_ranking
from onrecord.analysis.wording import counted
from onrecord.assets import restrictions
from onrecord.assets.design import CandidateDesign, Part
from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.field_paths import INPUT_WRAPPERS
from onrecord.domain.prompts import Prompt, templates_in, variables_of
from onrecord.domain.secrets import secret_values
from onrecord.domain.values import encode
from onrecord.evaluators import load_evaluator
from onrecord.experiments.design import Design
from onrecord.providers import build_request
from onrecord.providers.routing import check_no_links
from onrecord.scoring.preflight import metrics_of
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.workflows.adapters import ColumnAdapter, PromptAdapter

_RAW = re.compile(r"\{%-? *raw.*?endraw *-?%\}", re.DOTALL)


def check_criteria(design: Design) -> None:
    names = [candidate.name for candidate in design.candidates]
    check_ranking(metrics_of(design.evaluators), names, design.ranking, design.gate)


def check_candidate(store: Store, candidate: CandidateDesign, listener: Listener, *, is_remote: bool = False) -> None:
    """Renders every case, so that the last row cannot spoil what the others cost."""
    adapter, dataset = candidate.build(), candidate.dataset
    assert dataset
    # A remote sender's text is never compared with a secret: a refusal would confirm a guess.
    if not is_remote:
        check_no_secret([candidate.params, candidate.metadata, [part.spec for part in candidate.prompts.values()]])
    columns = dataset.spec["columns"]
    if isinstance(adapter, ColumnAdapter) and not dataset.has(store, adapter.column):
        raise BadInput(f"The dataset has no column {adapter.column!r}. {suggestion(adapter.column, columns)}")
    if isinstance(adapter, ColumnAdapter) and adapter.column == dataset.roles.get("expected"):
        listener.warning(f"The answers of {candidate.name} are the labels themselves, in {adapter.column!r}.")
    if not isinstance(adapter, PromptAdapter):
        return
    prompt = adapter.prompt
    check_prompt(prompt, dataset, candidate.name, listener)
    if is_remote:
        adapter.bare_request()
        restrictions.check_template(prompt.messages, (variables_of(row, dataset.roles) for row in dataset.rows(store)))
    else:
        adapter.check_params()
    answered = 0
    for number, row in enumerate(dataset.rows(store), 1):
        try:
            if row:  # an erased case fails by itself
                messages = adapter.messages(row)
                build_request(adapter.model, messages, adapter.model.params)
                answered += (messages[-1]["role"], prompt.messages[-1]["role"]) == ("assistant", "user")
                if is_remote:
                    check_no_links(adapter.model, messages)
        except BadInput as error:
            raise BadInput(f"{error.problem} (Case {number} of {dataset.name}.)", error.way_out) from None
    if answered:
        listener.warning(
            f"In {counted(answered, 'case')}, the conversation that {candidate.name} sends ends with the assistant's "
            "own turn. If that is the expected answer, leave it out, as in {{ input[:-1] }}."
        )


def check_no_secret(settings: object) -> None:
    written = encode(settings)
    if any(encode(secret)[1:-1] in written for secret in secret_values(os.environ)):
        raise BadInput("Its prompt, params or metadata hold a secret from the environment. Remove it.")


def check_prompt(prompt: Prompt, dataset: Part, candidate: str, listener: Listener) -> None:
    text = "\n".join(templates_in(prompt.messages))
    for name in re.findall(r"(?<!\{)\{ *(\w+) *\}(?!\})", _RAW.sub("", text)):
        if name in dataset.spec["columns"] or name in dataset.roles:
            how = f"Write {{{{ {name} }}}}, or put text that is meant as it is inside {{% raw %}}…{{% endraw %}}."
            raise BadInput(f"Single braces fill in nothing. {how}")
    if not prompt.variables:
        if re.fullmatch(r"\S+\.(md|txt|j2|jinja2?|prompt)", text):
            raise BadInput(f"The prompt is the text {text!r}. To read that file, write {{file: {text}}}.")
        listener.warning(f"The prompt of {candidate} uses no column, so each case gets the same request.")
    if label := dataset.roles.get("expected"):
        by_row = rf"\brow(\.{re.escape(label)}\b|\[.{re.escape(label)}.\]|\s*(\||\}}\}}))"
        if (
            prompt.variables & {"expected", label}
            or _shows_nested(label, prompt, text)
            or ("row" in prompt.variables and re.search(by_row, text))
        ):
            listener.warning(f"The prompt of {candidate} shows the model the expected answer.")


def _shows_nested(label: str, prompt: Prompt, text: str) -> bool:
    """Tells whether the prompt names a label that lies inside a column, or prints all of that column."""
    column = re.split(r"[.\[]", label)[0]
    if column in INPUT_WRAPPERS and label.removeprefix(f"{column}.") in prompt.variables:
        return True
    return column in prompt.variables and (label in text or bool(re.search(rf"\b{re.escape(column)}\s*[|}}]", text)))


def judges_of(design: Design) -> list[Model]:
    evaluators = dict.fromkeys(part for candidate in design.candidates for part in candidate.evaluators)
    return [model for part in evaluators for model in load_evaluator(part.spec).models]


def models_of(design: Design) -> list[Model]:
    """Lists the models that a run will call."""
    own = [candidate.model(key) for candidate in design.candidates for key in candidate.models]
    return list({model.model_dump_json(): model for model in own + judges_of(design)}.values())
