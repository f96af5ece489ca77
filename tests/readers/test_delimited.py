import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.errors import BadInput
from onrecord.readers.datasets import read_dataset

CLEAN = 'id,question,expected\n1,"Is hail, or sleet, covered?",yes\n2,Café?,no\n'
ROWS = [
    {"id": "1", "question": "Is hail, or sleet, covered?", "expected": "yes"},
    {"id": "2", "question": "Café?", "expected": "no"},
]
SEMICOLONS = "id;question;expected\n1;Is hail, or sleet, covered?;yes\n2;Café?;no\n"
SPELLINGS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line break": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "space after separator": SEMICOLONS.replace(";", "; "),
    "title row": "Cases for March\n" + CLEAN,
    "padded title row": "Cases for March,,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "all at once": "\ufeffCases, March;;;\r\n\r\n" + SEMICOLONS.replace("\n", ";\r\n;;;\r\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_changes_neither_cases_nor_digest(read, spelling):
    dataset = read("cases.csv", SPELLINGS[spelling])
    assert list(dataset.rows()) == ROWS
    assert dataset.digest == read("clean.csv", CLEAN).digest


def test_a_skipped_title_is_reported(read):
    assert read("cases.csv", SPELLINGS["title row"]).notes == ["Skipped above the column names: line 1."]


def test_cells_stay_the_strings_that_were_written(read):
    cells = ["007", "NA", "None", "1.10", "1e5", "TRUE"]
    assert [row["value"] for row in read("cases.csv", "\n".join(["value", *cells])).rows()] == cells


@pytest.mark.parametrize("cell", ['one,\r\n"two"\n\nthree ', "x" * 200_000, "a\0b"], ids=["quoted", "long", "NUL"])
def test_an_awkward_cell_is_one_unchanged_case(read, cell):
    dataset = read("cases.csv", 'question,expected\n"{}",yes\n'.format(cell.replace('"', '""')))
    assert list(dataset.rows()) == [{"question": cell, "expected": "yes"}]


def test_under_one_name_a_comma_is_text(read):
    dataset = read("cases.csv", "question\nHello, is hail covered?\nAnd fire?\n")
    assert [row["question"] for row in dataset.rows()] == ["Hello, is hail covered?", "And fire?"]


def test_a_blank_label_and_a_value_without_a_column_are_reported(read):
    dataset = read("cases.csv", 'question,expected_answer,\n"a\nb",,\nc,yes,stray\n')
    assert list(dataset.rows()) == [
        {"question": "a\nb", "expected_answer": ""},
        {"question": "c", "expected_answer": "yes"},
    ]
    assert dataset.notes == [
        "Column 3 has no name, so its values are left out: line 4.",
        "`expected_answer` is blank: line 2.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there are no cases"),
        ("question,expected\n", "there are no cases"),
        ("question,expected\na,b\nc,d,e\n", "line 3 has 3 cells, but the header has 2"),
        ("question,expected\na,b\nc\nd,e\n", "line 3 has 1 cell, but"),
        ('question,expected\na,b\n"c,d\ne,f\n', "line 3 has a quote that is not closed"),
        ("question,question\na,b\n", "names the column 'question' 2 times"),
        ("question,expected\na,b\nquestion,expected\nc,d\n", "line 3 repeats the column names"),
        ("question,amount\na,1\nb,2\nTotal,3\n", "line 4 looks like a total row"),
        ("a,b;c\n1,2;3\n", "can be split at ',' or at ';'"),
        ("claims\nname,amount\nx,1\n", "line 1 may be a title or the column names"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_place(read, text, message):
    with pytest.raises(BadInput, match=f"cases.csv: .*{message}"):
        read("cases.csv", text)


def test_header_row_settles_a_doubt(read):
    dataset = read("cases.csv", "claims\nname,amount\nx,1\n", header_row=2)
    assert list(dataset.rows()) == [{"name": "x", "amount": "1"}]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16", 1)])
def test_another_encoding_is_never_guessed(read, encoding, line):
    with pytest.raises(BadInput, match=f"line {line} is not UTF-8 text. Save the file as UTF-8"):
        read("cases.csv", CLEAN.encode(encoding))
    assert list(read("cases.csv", CLEAN.encode(encoding), encoding=encoding).rows()) == ROWS


cells = st.text(st.sampled_from(list(',;\t|"\r\n \0aé7\u2028')), max_size=8)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, pairs, separator):
    rows = [{"id": f"c{number}", "question": one, "expected": other} for number, (one, other) in enumerate(pairs)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert list(read_dataset(path).rows()) == rows
