"""The draft as Markdown. With no model, its body is the quotations under their questions."""

answers = offer.input.answers
sources = sorted({finding.source for each in answers for finding in each.findings})
sections = [
    f"## {each.question}\n\n"
    + (
        " ".join(f"{finding.quote} [{sources.index(finding.source) + 1}]" for finding in each.findings)
        or "Our sources do not say."
    )
    for each in answers
]
body = [results.prose] if results.get("prose") else sections
listed = "\n".join(f"{number}. {source}" for number, source in enumerate(sources, start=1))
text = "\n\n".join([f"# {offer.goal}", *body, "## Sources", listed]) + "\n"
summary = {"words": len(text.split()), "by_model": bool(results.get("prose"))}
task.complete(offer.id, summary, files=[attachment.add("article.md", text)]).state
