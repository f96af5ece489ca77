"""Finds the endpoint and the key for a recorded request, when no client of the application's is there to send it."""

import os
from collections.abc import Iterator, Sequence

from onrecord.domain.assets import Asset
from onrecord.domain.calls import Model
from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.values import printable
from onrecord.domain.ways_out import WayOut
from onrecord.providers import Relayed, model_at, resending
from onrecord.providers.calling import NO_KEY, Blocked, target_of
from onrecord.providers.models import HOSTED
from onrecord.providers.routing import NoConnection, connections_of, route
from onrecord.providers.wire import address_of
from onrecord.store.assets import current_asset
from onrecord.store.store import Store
from onrecord.workflows.source import environment_in

# By these an application points an official client at a gateway, which then gets the vendor's usual key.
_ADDRESS_VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}


def request_of(call: Step) -> bytes:
    """Gives the recorded bytes, so that a later release's rendering cannot change them."""
    return str(call.request).encode(errors="surrogateescape")


def model_of(call: Step) -> Model:
    """Gives a call's API and model name, by which a connection is matched."""
    return Relayed.of(call.target or "", {}, call.name)


def endpoint_for(store: Store, source: WorkflowExecution, evidence: Sequence[Content], call: Step) -> Model:
    """Raises NoConnection if the call needs one that the operator has not added, as all from elsewhere do."""
    if source.received:
        return route(store, model_of(call), request_of(call))
    target = (call.target or "").partition("?")[0]
    declared = (resending(one, target) for one in _declared(store, source, call.name) if one.model == call.name)
    at_same_address = (one for one in declared if one and target_of(one).partition("?")[0] == target)
    return next(at_same_address, None) or _as_a_client_would(evidence, call)


def asking_for_a_key(blocked: Blocked) -> Blocked:
    """Adds where a stepwise replay takes a key from, if that is why the endpoint turned it away."""
    if NO_KEY not in str(blocked):
        return blocked
    problem = (
        f"{str(blocked).rstrip('.')}. No code runs, so the key comes from a connection with this model and address."
    )
    return Blocked(NoConnection(problem, WayOut("add_connection")).for_the_record())


def _declared(store: Store, source: WorkflowExecution, name: str) -> Iterator[Model]:
    pins = store.get(Setup, source.setup_id).configuration.models.values()
    yield from (Model(**store.get(Asset, pin.id).spec) for pin in pins)
    yield from (one.model for one in connections_of(store))
    if (registered := current_asset(store, "model", printable(name))) and not registered.received:
        yield Model(**registered.spec)


def _as_a_client_would(evidence: Sequence[Content], call: Step) -> Model:
    """Gives the recorded address, with the vendor's usual key only where an official client would send it there."""
    target = call.target or ""
    address, model = address_of(target), model_at(target, call.name)
    # The address of an Azure deployment needs a query, and no query is recorded.
    if address is None or model is None or (address.model and model.provider == "openai"):
        problem = f"No code runs, so {call.name[:200]} needs a connection with the address {target[:300]}."
        raise NoConnection(problem, WayOut("add_connection"))
    places = [os.environ, *environment_in(evidence).values()]
    configured = filter(None, (some.get(_ADDRESS_VARIABLES.get(model.provider, "")) for some in places))
    if any(target.startswith(one.rstrip("/") + "/") for one in configured):
        key = next(filter(os.environ.get, HOSTED[model.provider].vendor_key_envs), None)
        return model.model_copy(update={"api_key_env": key})
    return model
