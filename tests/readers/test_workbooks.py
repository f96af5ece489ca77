import datetime
import io

import pytest
from openpyxl import Workbook

from onrecord.domain.errors import BadInput

CASES = [["question", "amount"], ["Hail?", 1], ["Fire?", 2]]
ROWS = [{"question": "Hail?", "amount": "1"}, {"question": "Fire?", "amount": "2"}]


def workbook(change=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book.worksheets[0])
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_each_value_stands_in_its_own_column_as_in_a_csv(read):
    rows = [
        ["question", "note", "filed", "amount", "paid", "code"],
        ["Hail?", None, datetime.date(2024, 3, 1), 12.5, True, "007"],
        ["Fire?", "late", datetime.datetime.fromisoformat("2024-03-02T09:30"), 3, False, 0.00001],
    ]
    dataset = read("cases.xlsx", workbook(Cases=rows))
    text = (
        "question,note,filed,amount,paid,code\n"
        "Hail?,,2024-03-01,12.5,TRUE,007\nFire?,late,2024-03-02T09:30:00,3,FALSE,0.00001\n"
    )
    assert list(dataset.rows()) == list(read("cases.csv", text).rows())


def test_a_merged_title_and_a_margin_are_passed_over(read):
    rows = [["Cases for March"], [], *([None, *row] for row in CASES)]
    assert list(read("cases.xlsx", workbook(lambda sheet: sheet.merge_cells("A1:C1"), Cases=rows)).rows()) == ROWS


@pytest.mark.parametrize("first", [[], [["Fill in the next sheet."], ["Leave nothing blank."]]])
def test_cases_on_the_second_sheet_are_found(read, first):
    dataset = read("cases.xlsx", workbook(Cover=first, Cases=CASES))
    assert list(dataset.rows()) == ROWS
    assert "Read the sheet 'Cases'" in dataset.notes[0]


@pytest.mark.parametrize("other", [CASES[:2], [["text", "label"], ["a", "b"]], [["question"], ["a"]]])
def test_two_sheets_that_may_hold_cases_need_a_choice(read, other):
    content = workbook(Old=other, New=CASES)
    with pytest.raises(BadInput, match="several sheets hold data: 'Old', 'New'"):
        read("cases.xlsx", content)
    assert list(read("cases.xlsx", content, sheet="New").rows()) == ROWS
    assert list(read("cases.xlsx", content, sheet=2).rows()) == ROWS
    with pytest.raises(BadInput, match="Did you mean 'New'"):
        read("cases.xlsx", content, sheet="news")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.append(["Total", 3]), "row 4 looks like a total row"),
        (lambda sheet: sheet.append([None, 3]), "row 4 looks like a total row"),
        (lambda sheet: sheet.cell(2, 2, "=1+1"), "cell B2 holds a formula that was never calculated"),
        (lambda sheet: sheet.cell(2, 2, "#DIV/0!"), "cell B2 holds the error #DIV/0!"),
        (lambda sheet: sheet.cell(2, 2, 9007199254740993), "cell B2 holds a number of more than 15 digits"),
        (lambda sheet: sheet.merge_cells("A2:A3"), "the cells A2:A3 are merged"),
        (lambda sheet: sheet.cell(1_000_000, 16_000, "x"), "spans more than 5,000,000 cells"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_cause(read, change, message):
    with pytest.raises(BadInput, match=message):
        read("cases.xlsx", workbook(change, Cases=CASES))


def test_what_the_sheet_shows_differently_is_reported(read):
    def change(sheet):
        sheet["B2"].number_format = "000"
        sheet.row_dimensions[3].hidden = True

    assert read("cases.xlsx", workbook(change, Cases=CASES)).notes == [
        "Read as stored, without the leading zeros or % that the sheet shows: cell B2.",
        "Hidden rows are read like any other: row 3.",
    ]


@pytest.mark.parametrize("length", [0, 2000])
def test_a_damaged_workbook_is_refused(read, length):
    with pytest.raises(BadInput, match="not a readable xlsx workbook"):
        read("cases.xlsx", workbook(Cases=CASES)[:length])
