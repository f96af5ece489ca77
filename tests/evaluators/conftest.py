import pytest


@pytest.fixture(params=["lexical", "model"])
def method(request):
    return request.param
