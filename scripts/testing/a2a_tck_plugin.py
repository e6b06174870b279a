"""A pytest plugin that fits the A2A TCK to a server with a token. `a2a_tck.py` loads it.

The TCK has no way to send credentials, so this adds the token. The TCK also gives many different messages one
messageId, which a server that detects duplicates must refuse, so this numbers them. It changes no test.
"""

import itertools
import json
import os

import httpx

_numbers = itertools.count(1)
_build_request = httpx.Client.build_request


def _fitted(client, method, url, **options):
    body = options.get("json")
    if isinstance(body, dict) and '"messageId"' in (text := json.dumps(body)):
        options["json"] = body = json.loads(text)
        message = body.get("params", body)["message"]
        message["messageId"] += f"-{next(_numbers)}"
    request = _build_request(client, method, url, **options)
    request.headers["Authorization"] = f"Bearer {os.environ['HOLON_TOKEN']}"
    return request


httpx.Client.build_request = _fitted
