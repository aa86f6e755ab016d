"""Put generated tables into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    """Markdown, without the columns that are empty throughout."""
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(str(line[i]) for i in used)} |" for line in lines)


def fill(page, name, text):
    """Replace what lies between the page's two comments for ``name``."""
    start, end = f"<!-- generated: {name} -->", f"<!-- end: {name} -->"
    before, _, after = re.split(f"{start}|{end}", page.read_text(encoding="utf-8"))
    page.write_text(f"{before}{start}\n{text}\n{end}{after}", encoding="utf-8")
