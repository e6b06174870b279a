"""Reads the tokens that a call used, however its server counts them. None means that it did not count."""

from typing import Any

from holon_node.core.models import TokenUsage

_MOST = 10**9


def from_openai(usage: Any) -> TokenUsage | None:
    prompt = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    output = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    total = _count(usage, "total_tokens")
    if not prompt and not total:
        return None
    if not prompt and output:
        prompt = max(total - output, 0)
    # OpenAI counts reasoning as part of the completion. Gemini and xAI bill it too, but add it to the total.
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens")
    output = max(output + reasoning if reasoning > output else output, total - prompt)
    cached = (
        _count(usage, "prompt_tokens_details", "cached_tokens")
        or _count(usage, "prompt_cache_hit_tokens")  # DeepSeek
        or _count(usage, "cached_tokens")  # Moonshot
    )
    return TokenUsage(input=prompt, output=output, cached=cached)


def from_anthropic(usage: Any) -> TokenUsage | None:
    cached, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    if not (prompt := _count(usage, "input_tokens") + cached + written):
        return None
    output = _count(usage, "output_tokens")
    return TokenUsage(input=prompt, output=output, cached=cached, cache_written=written)


def _count(value: Any, *path: str) -> int:
    try:
        for key in path:
            value = value[key]
        return min(max(int(value), 0), _MOST)
    except (LookupError, OverflowError, TypeError, ValueError):
        return 0
