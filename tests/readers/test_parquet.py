import base64
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from onrecord.domain.errors import BadInput
from onrecord.domain.values import encode
from onrecord.readers.datasets import dataset_from_rows

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


def parquet(columns, **features):
    table, file = pa.table(columns), io.BytesIO()
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), file)
    return file.getvalue()


def test_it_is_the_same_dataset_as_its_json(read):
    rows = [{"id": 2**53 + n, "inputs": {"question": f"q{n}"}, "outputs": {"answer": ["007"]}} for n in range(150)]
    content = parquet(pa.Table.from_pylist(rows).append_column("__index_level_0__", [range(150)]))
    assert read("a.parquet", content).digest == dataset_from_rows(rows).digest


@pytest.mark.parametrize(
    ("values", "written"),
    [
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([[{"a": 0.1}]], pa.list_(pa.struct({"a": pa.float32()}))), '[{"a":0.1}]'),
        ([float("nan")], "null"),
        ([Decimal("12.50")], "12.50"),
        ([date(2024, 3, 1)], '"2024-03-01"'),
        (pa.array([datetime.fromisoformat("2024-03-02T09:30")], pa.timestamp("ns")), '"2024-03-02T09:30:00"'),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), '{"a":1}'),
        (pa.array(["x"]).dictionary_encode(), '"x"'),
        ([b"text"], '"text"'),
        ([{"bytes": None, "path": "cat.png"}], '"cat.png"'),
        ([{"bytes": PNG, "path": None}], f'"data:image/png;base64,{base64.b64encode(PNG).decode()}"'),
        ([[b"\xff\xd8\xff"]], '["data:image/jpeg;base64,/9j/"]'),
    ],
)
def test_each_type_becomes_the_json_that_it_means(read, values, written):
    [row] = read("a.parquet", parquet({"value": values})).rows()
    assert encode(row["value"]).decode() == written


def test_a_small_file_of_too_many_values_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr("onrecord.readers.parquet.MAX_VALUES", 999)
    with pytest.raises(BadInput, match="more than 999 values"):
        read("a.parquet", parquet({"zeros": [[0] * 1000]}))


def test_classes_are_read_by_name_and_a_withheld_one_is_blank(read):
    content = parquet(
        {"text": ["a", "b", "c"], "label": [1, 0, -1]}, label={"_type": "ClassLabel", "names": ["neg", "pos"]}
    )
    dataset = read("a.parquet", content)
    assert [row[dataset.roles["expected"]] for row in dataset.rows()] == ["pos", "neg", None]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"question\na\n", "cannot be read as Parquet"),
        (parquet({"a": [1]})[:-20], "cannot be read as Parquet"),
        (parquet({"sound": [b"\xff\xfe\x00"]}), "row 1, column 'sound' holds bytes"),
        (parquet({"a": [float("inf")]}), "row 1, column 'a'"),
        (parquet(pa.table([[1], [2]], ["a", "a"])), "two columns named 'a'"),
        (parquet({"a": pa.array([], pa.string())}), "no cases"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_named(read, content, problem):
    with pytest.raises(BadInput, match=problem):
        read("a.parquet", content)
