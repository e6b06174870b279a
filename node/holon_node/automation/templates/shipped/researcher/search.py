"""The sentences of the library that share the most, and the rarest, words with the question."""

import math
import re
from collections import Counter

FINDINGS = 3


def stems(text):
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def sources(folder="."):
    for entry in files.list(folder):
        path = f"{folder}/{entry.name}".removeprefix("./")
        if entry.kind == "folder" and not entry.name.startswith("."):
            yield from sources(path)
        elif entry.kind == "file" and entry.name.endswith((".md", ".txt")) and entry.size < 1_000_000:
            yield path


wanted = stems(offer.goal)
sentences = [
    (path, sentence, stems(sentence) & wanted)
    for path in sources()
    for paragraph in re.split(r"\n\s*\n", files.read_bytes(path).decode("utf-8-sig", "replace"))
    if not paragraph.lstrip().startswith("#")
    for sentence in re.split(r"(?<=[.!?]) ", " ".join(paragraph.split()))
]
counts = Counter(stem for _, _, shared in sentences for stem in shared)
scored = [
    (sum(math.log(1 + len(sentences) / counts[stem]) for stem in shared), path, sentence)
    for path, sentence, shared in sentences
    if shared
]
best = sorted(scored, key=lambda each: -each[0])[:FINDINGS]
findings = [{"quote": text[:400], "source": path} for score, path, text in best if score >= best[0][0] / 2]
{"findings": findings, "thinks": bool(findings and settings.get("model"))}
