"""What keeps a trace from being replayed. These sentences outlive erasure, so none quotes the trace."""

NO_MODEL_CALL = "The trace has no model call."
NO_ROOT = "The trace's root span did not arrive, so other spans may be missing too."
REJECTED = "A span or log event of the trace was rejected on arrival."
UNREADABLE = "The spans are kept, but could not be read as steps."
GLUE_BETWEEN_CALLS = "The code that joins its several model calls is not recorded."
GLUE_AFTER_CALL = "The code that turned the model's answer into the output is not recorded."
CONFLICTING_SPANS = "A span was sent twice with different content."
MODEL_NAME = "The requested model is not named."
CONTENT_ABSENT = "Message content is absent."
CUT_SHORT = "Message content is cut short."
MAYBE_CUT_SHORT = "Message content may be cut short at a length limit."
MASKED = "Message content is masked."
DROPPED = "The sender dropped attributes or events."
MESSAGE_ORDER = "The order of the messages is unknown."
NOT_TEXT = "A message has a part that cannot be rebuilt."
ANSWER = "The model's answer is absent or cut short."
TOOL_DEFINITIONS = "The definitions of the model's tools are absent or cut short."
RESPONSE_FORMAT = "The format that the answer was asked in is absent."
PARAMETER = "A request parameter is absent or cannot be rebuilt."
THINKING = "The model was asked to think, and the trace does not say how that was sent."
CALL_ID = "A tool call or its result has no id."
NOT_JSON = "The request held bytes or an object, which the tracer only names."
OTHER_API = "The call went through an API for which its request cannot be rebuilt."

# Said of any request that is not the client's own. It stops no replay, since nothing is known to be left out.
REBUILT = "The request is rebuilt from the span's attributes, so it lacks any parameter that was not traced."
_MAY_LACK = "The request may lack what its tracer leaves out: "


def may_lack(left_out: str) -> str:
    return f"{_MAY_LACK}{left_out}."


def is_doubt(gap: str) -> bool:
    return gap.startswith(_MAY_LACK)


def stops_steps(gap: str) -> bool:
    """Whether a gap keeps a stepwise replay from sending the requests too."""
    return gap not in (GLUE_BETWEEN_CALLS, GLUE_AFTER_CALL, NO_ROOT) and not is_doubt(gap)
