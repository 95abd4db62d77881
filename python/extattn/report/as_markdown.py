"""The report's text and tables, as GitHub's Markdown."""

import html
import re

from .document import Section, Table

# Markup, and the colon, dot and at sign by which a bare address becomes a link.
_ACTIVE = re.compile(r"[\\`*_\[\]|~$#@{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def escape(text: str) -> str:
    return html.escape(_ACTIVE.sub(r"\\\g<0>", text), quote=False)


def table_text(table: Table) -> str:
    lines = [
        [escape(heading) for heading in table.headings],
        ["---:" if is_number else "---" for is_number in table.numeric],
        *([escape(f"{cell.text} {cell.spread}".strip()) for cell in row] for row in table.cells),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _titled(table: Table) -> list[str]:
    return [f"#### {escape(table.title)}" if table.title else "", table_text(table)]


def render(sections: list[Section]) -> str:
    parts = ["# extattn performance report"]
    for section in sections:
        parts += [f"## {section.title}", section.lead]
        for guide in section.guides:
            parts += [f"### Measured on {escape(guide.machine)}", escape(guide.note)]
            for group in guide.groups:
                parts += [*_titled(group.table), f"From {escape(group.sources)}."]
        for table in section.tables:
            parts += _titled(table)
        for block in section.blocks:
            parts += [
                f"### {escape(block.title)}",
                f"**{block.kind}** · {escape(block.provenance)}",
            ]
            parts += [escape(block.lead), *(p for table in block.tables for p in _titled(table))]
    return "\n\n".join(filter(None, parts)) + "\n"
