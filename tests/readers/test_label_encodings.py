"""A file of labels is read in the encoding that a spreadsheet saved it in."""

import pytest

from onrecord.readers.label_files import read_labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_that_marks_its_encoding_needs_no_option(tmp_path, encoding):
    text = "\ufeffexecution\tmetric\tlabel\tcorrected\r\nexe_1a2b3c4d\tgroundedness\t0,5\tZoë\r\n"
    (path := tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert [(one.execution, one.expected) for one in read_labels(path)] == [("exe_1a2b3c4d", "Zoë")]
