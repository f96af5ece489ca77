import json

import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.record import Event
from onrecord.domain.values import decode, encode, printable

TEXT = st.text(st.characters(categories=["L", "N", "P", "Z", "Cc", "Cf", "So"]), max_size=12)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT
    | st.just("\ud83d"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(VALUES)
def test_any_value_survives_as_strict_json(value):
    assert decode(encode(value)) == json.loads(encode(value)) == value


@given(TEXT, TEXT, st.integers(0, 2**53 - 1))
def test_an_event_is_written_as_rfc_8785_says(tenant, actor, sequence):
    event = Event(tenant=tenant, sequence=sequence, type="a.b", at="t", actor=actor, record_id="r", record_digest="d")
    assert event.to_bytes() == rfc8785.dumps(event.model_dump())


@given(TEXT)
def test_printable_text_holds_no_control_but_tabs_and_line_feeds(text):
    assert not [
        one for one in printable(text + "\x1b\x9b") if one not in "\t\n" and (one < " " or "\x7f" <= one <= "\x9f")
    ]
