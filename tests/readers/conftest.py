import pytest

from onrecord.readers.datasets import read_dataset


@pytest.fixture
def read(tmp_path):
    """Reads a dataset from a file of this name and content."""

    def from_content(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(tmp_path / name, **options)

    return from_content
