"""Fills in page.md with the study's tables and verdicts."""

from pathlib import Path

from .claims import ATTENTION_MATTERS, CLAIMS, SLACK
from .estimate import ERRORS
from .results import Results


def render(results: Results) -> str:
    numbered = list(enumerate(CLAIMS, 1))
    return (
        Path(__file__)
        .with_name("page.md")
        .read_text("utf-8")
        .format(
            verdicts="\n".join(
                f"{n}. {c.text} **{c.decide(results).verdict}**" for n, c in numbered
            ),
            rules="\n".join(f"{n}. {c.rule}" for n, c in numbered),
            attention_matters=ATTENTION_MATTERS,
            errors=ERRORS,
            slack=SLACK,
        )
    )
