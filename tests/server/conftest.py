import pytest

from tests.support.apps import register_model
from tests.support.serving import Serving


@pytest.fixture
def serving(workspace):
    with Serving() as started:
        yield started


@pytest.fixture
def editor(serving, workspace, server):
    """A client of a tenant that has the model `m`."""
    register_model(workspace, server)
    return serving.client("editor")
