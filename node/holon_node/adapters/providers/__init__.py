"""The Models port, on the providers' own SDKs. They are optional, and `sdks.py` imports one on first use.

`openai_api.py` and `anthropic_api.py` each translate one request and its reply. They make a single attempt:
retries and budgets belong to `automation.agents`, which must know of every call that may have cost money.

Many servers speak these two APIs, and each departs from them somewhere. So a reply is read as plain JSON and
not as the SDKs' types, and `errors.py` and `usage.py` know the spellings that are in use.
`streams.py` puts a streamed reply together.
"""
