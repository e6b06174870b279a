"""For tests with the real SDKs and a scripted server, which need the real clock."""

import pytest

from tests.kit.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as serving:
        yield serving


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param
