"""Run the manual's examples, and rewrite the output under them and their pictures.

``make examples`` does so for every page, and ``python docs/render.py PAGE...`` for those named.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from fastcv.cli.command import app

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
_EXAMPLE = re.compile(
    r"^(```(python|sh)\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE
)
_WIDTH = 100


def rendered(page):
    """The page, where a block of text straight after an example holds what that prints.

    All Python is run. A shell block is run if text follows it, and must then be one ``fastcv``.
    """
    names = {"__name__": "example"}

    def run(match):
        block, language, code, old_output = match.groups()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif old_output:
                with contextlib.redirect_stderr(output):
                    app(shlex.split(code.removeprefix("fastcv")), standalone_mode=False)
        return f"{block}\n```text\n{_folded(output.getvalue())}```\n" if old_output else block

    return _EXAMPLE.sub(run, page.read_text("utf-8"))


def _folded(text):
    """An error is one long line, which a terminal would fold."""
    lines = text.splitlines()
    return "".join(f"{textwrap.fill(x, _WIDTH) if len(x) > _WIDTH else x}\n" for x in lines)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(rendered(page), "utf-8")
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, DOCS)
