"""What a user can do about an error or a notice, as a key that each face words for itself."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, get_args

Key = Literal[
    "start", "retry", "retry_one", "retry_or_cancel", "retry_where_started", "run_here", "vary_in_file", "replay",
    "evaluate", "accept", "reuse", "store_something", "use_an_endpoint", "show", "show_json", "show_candidates", "list",
    "list_any", "list_subjects", "list_holds", "register", "get_key", "get_checkpoint", "give_reason", "give_subject",
    "give_evaluator", "give_workflow", "give_code", "give_limit", "give_positive", "give_column", "give_two_columns",
    "give_checkpoint", "give_assumption", "give_hold", "give_release", "give_what_to_export", "give_what_to_erase",
    "drop_assumption", "drop_slices", "drop_reuse", "drop_tenant", "allow_again", "finish_erasure",
    "register_evaluator", "allow_evaluator", "add_connection", "add_this_connection", "add_tenant_connection",
    "allow_parameter", "allow_code", "backtest_on_server", "create_token", "rotate_key", "earlier_keys", "start_worker",
    "see_outbox", "send_outbox", "replace_key", "take_over", "add_channel", "deliver", "give_price",
]  # fmt: skip
Wording = Mapping[Key, str]  # a face's sentence for each key, with a {placeholder} for each argument that it uses

# These take a terminal on a certain machine, so every face for engineers words them alike.
FOR_THE_OPERATOR: Wording = {
    "register_evaluator": "The operator can add such an evaluator with `onrecord register`; then name it here.",
    "allow_evaluator": (
        "The operator allows it by registering the same settings under that name: onrecord register evaluator NAME FILE"
    ),
    "add_connection": "The operator adds one with `onrecord connection add` on the server's machine.",
    "add_channel": "The operator adds one with: onrecord channel add NAME --url URL",
    "add_this_connection": (
        "The operator adds one with: onrecord connection add NAME --provider {provider} --model {model}"
    ),
    "add_tenant_connection": (
        "The operator adds one with: onrecord connection add NAME --provider {provider} --model {model} "
        "--tenant {tenant}"
    ),
    "allow_parameter": (
        "The operator allows it by giving the connection the same value: onrecord connection add … --param"
    ),
    "allow_code": "Ask a server that was started with: onrecord serve --allow-code {tenant}",
    "backtest_on_server": "Run `onrecord backtest --code` on the server's machine.",
    "create_token": (
        "Make one there with `onrecord token create`: --role recorder for an application, and --role editor "
        "for commands."
    ),
    "rotate_key": "Only its operator can rotate it: `onrecord key --rotate`.",
    "replace_key": (
        "If it is gone for good, `onrecord key --rotate` makes a new one, whose public key every verifier then needs."
    ),
    "earlier_keys": "If the key was rotated since, `onrecord key --all` prints the earlier ones too.",
    "start_worker": "If nothing works on it, start an `onrecord worker`.",
    "give_price": (
        "Give the model `price: {{input: 2, output: 8}}` (USD per million tokens; 0 is valid), or leave the budget out."
    ),
    "see_outbox": "`onrecord outbox` shows what waits.",
    "deliver": "A server, or `onrecord channel deliver`, tries again.",
    "send_outbox": "`onrecord outbox --send` sends it later.",
}

# The same steps in a text that is stored, which someone with only a browser may read later.
FOR_THE_RECORD: Wording = {
    **dict.fromkeys(FOR_THE_OPERATOR, "The operator can put that right."),
    "register_evaluator": "The operator can register such an evaluator.",
    "allow_evaluator": "The operator can allow it, by registering the same settings under that name.",
    "add_connection": "The operator can add a connection to the model.",
    "add_this_connection": "The operator can add a connection to {model} ({provider}).",
    "add_tenant_connection": "The operator can add a connection to {model} ({provider}) for the tenant {tenant}.",
    "allow_parameter": "The operator can allow it, by giving the connection the same value.",
    "allow_code": "The operator can allow the code of {tenant} to run on the server.",
    "earlier_keys": "If the key was rotated since, the operator has the earlier ones.",
    "start_worker": "If nothing works on it, the operator can start a worker.",
    "give_price": "The operator can give the model a price, or the work can be done without a budget.",
}


class WayOut:
    def __init__(self, key: Key, /, **arguments: str) -> None:
        self.key, self.arguments = key, arguments

    def after(self, problem: str, wording: Wording) -> str:
        """Returns the problem, followed by this way out in a face's words."""
        arguments = defaultdict(lambda: "…", self.arguments)  # a server of another version may send fewer
        return f"{problem} {wording[self.key].format_map(arguments)}"

    def view(self) -> dict[str, Any]:
        return {"key": self.key, "arguments": dict(self.arguments)}


def received(said: Mapping[str, Any]) -> tuple[str, WayOut | None]:
    """Reads the problem and the way out that a server sent. For a key that is unknown here, its `detail` stands."""
    way_out = said.get("way_out")
    if way_out and way_out["key"] in get_args(Key):
        return said["problem"], WayOut(way_out["key"], **way_out["arguments"])
    return said["detail"], None
