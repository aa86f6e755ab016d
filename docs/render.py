"""Run the manual's examples, and rewrite the output under them. ``make examples`` runs it."""

import contextlib
import io
import re
from pathlib import Path

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
_EXAMPLE = re.compile(r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)


def rendered(page):
    """The page, where a block of text straight after an example holds what that prints."""
    names = {"__name__": "example"}

    def run(match):
        block, code, old_output = match.groups()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(code, page.name, "exec"), names)
        return f"{block}\n```text\n{output.getvalue()}```\n" if old_output else block

    return _EXAMPLE.sub(run, page.read_text("utf-8"))


if __name__ == "__main__":
    with contextlib.chdir(DOCS):  # Examples save their pictures here.
        for page in PAGES:
            page.write_text(rendered(page), "utf-8")
