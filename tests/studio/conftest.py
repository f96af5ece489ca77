import pytest

from tests.support.browsing import Visitor, chromium
from tests.support.serving import Serving


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while it is open, Playwright keeps an event loop running in this thread."""
    with chromium() as opened:
        yield opened


@pytest.fixture
def studio(workspace):
    with Serving() as served:
        yield served


@pytest.fixture
def visitor(browser, studio):
    person = Visitor(browser, studio.url)
    yield person
    person.context.close()
