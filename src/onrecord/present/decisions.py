"""A decision as an outsider reads it: the rules and prompts that governed it, what it sent, and who signed it off."""

from collections.abc import Iterable, Sequence

from onrecord.domain.assets import Asset
from onrecord.domain.conversations import asked_in, readable, transcript
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.values import as_text
from onrecord.present.outline import Block, Facts, Listing, Note, Section, View, made, when
from onrecord.store.pinned import Pinned
from onrecord.store.store import batches

_MOST_TEXTS, _MOST_ACTIONS, _SHORT = 40, 200, 100
_HOW = {
    "live": "Carried out",
    "assumed": "Its outcome was not recorded. A person later said whether it happened",
}


def governing(store: Pinned, execution_ids: Iterable[str], kinds: Sequence[str]) -> Section:
    """Gives the whole text of the policies and prompts that these executions used."""
    pages = (store.find(WorkflowExecution, id=page) for page in batches(execution_ids))
    setups = {execution.setup_id for page in pages for execution in page}
    used = {pin.id for key in setups for pin in store.get(Setup, key).configuration.pins if pin.kind in kinds}
    texts = sorted((store.get(Asset, key) for key in used), key=lambda one: (one.kind, one.name, one.version))
    blocks: list[Block] = [_text_of(one) for one in texts[:_MOST_TEXTS]]
    if any(one.kind == "prompt" for one in texts):
        blocks.append(Note("A prompt is the instruction to the model. What stands in {{ braces }} was filled in."))
    if texts[_MOST_TEXTS:]:
        blocks.append(Note(f"This page stops at {_MOST_TEXTS} of {len(texts):,} texts. The bundle has them all."))
    return Section("The rules and prompts that governed it", blocks)


def _text_of(asset: Asset) -> Listing:
    if asset.kind == "policy":
        lines = [asset.spec["text"]]
    else:
        messages = asset.spec["messages"]
        lines = [(f"[{one['role']}]\n" if messages[1:] else "") + readable(one) for one in messages]
    stored = f"stored {when(asset.created_at)} UTC by {asset.created_by}"
    return Listing(lines, f"The {asset.kind} {asset.name}, version {asset.version}, {stored}", whole=True)


def instructions(execution: View) -> Section:
    """Gives the first request to a model as text, which has the prompt and any rules that were filled into it."""
    calls = [one for one in execution["steps"] if one["kind"] == "model"]
    if not calls or not (messages := asked_in(calls[0].get("request"))):
        return Section("", [])
    blocks: list[Block] = [Listing([transcript(messages)], f"Sent to {calls[0]['name']}", whole=True)]
    if calls[1:]:
        blocks.append(Note(f"This is the first of {len(calls):,} requests. The bundle has them all."))
    return Section("What the model was told", blocks)


def actions(execution: View, title: str) -> Section:
    """Gives each side effect that an execution called for. A long argument, such as a letter, is set as text."""
    effects = [one for one in execution["steps"] if one["kind"] == "tool" and not one.get("read_only")]
    blocks: list[Block] = []
    for step in effects[:_MOST_ACTIONS]:
        given = step["request"] if isinstance(step["request"], dict) else {"given": step["request"]}
        arguments = dict(_flattened(given))
        texts = {name: str(value) for name, value in arguments.items() if _is_a_text(value)}
        short = [(name, value) for name, value in arguments.items() if name not in texts]
        facts = [
            ("Action", step["name"]),
            ("When", f"{when(step['started_at'])} UTC"),
            ("Outcome", _how(execution, step)),
        ]
        blocks += [Facts([*facts, *short]), *(Listing([text], name, whole=True) for name, text in texts.items())]
    if effects[_MOST_ACTIONS:]:
        blocks.append(Note(f"This page stops at {_MOST_ACTIONS} of {len(effects):,} actions. The bundle has them all."))
    return Section(title, blocks)


def _flattened(given: View, above: str = "") -> Iterable[tuple[str, object]]:
    for name, value in given.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{above}{name}.")
        else:
            yield f"{above}{name}", value


def _is_a_text(value: object) -> bool:
    return isinstance(value, str) and ("\n" in value or len(value) > _SHORT)


def _how(execution: View, step: View) -> str:
    if execution["origin"] != "production":
        return "Not carried out, since this was no real decision"
    if step.get("error"):
        return f"It ended in an error: {as_text(step['error'])}"
    return _HOW.get(step["source"], "Not carried out in this attempt")


def sign_off(reviews: Sequence[View], of: str = "") -> list[Block]:
    """Gives the sign-off that stands, and then those that it replaced."""
    return [
        Facts(
            [
                (f"{one['decision'].capitalize()}ed", made(one) + (", and later replaced" if place else "")),
                ("Of", of),
                ("Reason", one["reason"] or "The reason was erased."),
            ]
        )
        for place, one in enumerate(reversed(reviews))
    ]
