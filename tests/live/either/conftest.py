import pytest

from support.either import PROTOCOLS


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
