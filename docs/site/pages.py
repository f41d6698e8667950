"""MkDocs hooks. They add the pages that are made of other files, and point links at those.

The manual's own links are relative to the repository, so that they also work without the site.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
MODULES = ["edgewise", *(f"edgewise.{name}" for name in ("pyg", "pykeen", "distributed", "compat"))]
HEADERS = sorted((ROOT / "include/edgewise").glob("*.h"))
EXAMPLES = sorted(
    path for path in (ROOT / "examples").iterdir() if path.suffix in (".c", ".cpp", ".py")
)
OUTSIDE = {"index.md": "README.md", **{n: n for n in ("CHANGELOG.md", "CONTRIBUTING.md")}}
NOT_DECLARED = re.compile(
    r"^(#include|#ifndef EDGEWISE|#define EDGEWISE|EW_(BEGIN|END)_DECLS).*\n", re.M
)


def listing(language: str, code: str) -> str:
    return f"```{language}\n{code.strip(chr(10))}\n```\n"


def prose(comment: str) -> str:
    """Its paragraphs; an indented one is a table or a formula, and keeps its layout."""
    text = re.sub(r"^(/\*| \*) ?", "", comment.removesuffix("*/"), flags=re.M)
    return "\n\n".join(
        listing("text", part) if part.startswith(" ") else re.sub(r"([*<\[])", escaped, part)
        for part in text.split("\n\n")
    )


def escaped(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


def header_page(path: Path) -> Iterator[str]:
    """A section for each paragraph of declarations that has a function or a type."""
    introduction, code = path.read_text().split("*/\n", 1)
    yield f"# {path.name}\n\n{prose(introduction)}\n"
    code = NOT_DECLARED.sub("", code).strip().removesuffix("#endif")
    for part in filter(str.strip, re.split(r"\n\n+(?=\S)", code)):
        bare = re.sub(r"/\*.*?\*/", "", part, flags=re.S)
        names = re.findall(r"^(?:EW_API|static inline)[^(;]*?(\w+)\(", bare, re.M)
        names = names or re.findall(r"^(?:} |typedef \w+ \w+ )(\w+);", bare, re.M)
        if names:
            yield f"## {', '.join(names)}\n"
        yield listing("c", part)


def generated() -> Iterator[tuple[str, str]]:
    for page, source in OUTSIDE.items():
        yield page, (ROOT / source).read_text().replace("](docs/", "](")
    for module in MODULES:
        # The package's own classes are mostly made by functions.
        options = f"{{heading_level: 1, merge_init_into_class: {module != 'edgewise'}}}"
        yield f"reference/{module}.md", f"::: {module}\n    options: {options}\n"
    for path in HEADERS:
        yield f"include/edgewise/{path.name}.md", "\n".join(header_page(path))
    for path in EXAMPLES:
        code = listing(path.suffix[1:], path.read_text())
        yield f"examples/{path.name}.md", f"# {path.name}\n\n{code}"


def on_config(config: Any) -> None:
    config.nav[-1:-1] = [
        {"Python reference": [{name: f"reference/{name}.md"} for name in MODULES]},
        {"C reference": [f"include/edgewise/{path.name}.md" for path in HEADERS]},
        {"Examples": [f"examples/{path.name}.md" for path in EXAMPLES]},
    ]


def on_files(files: Any, config: Any) -> None:
    for page, content in generated():
        files.append(File.generated(config, page, content=content))


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = re.sub(r"\]\(\.\./(\w+\.md)", r"](\1", markdown)
    return re.sub(r"\]\((?:\.\./)?((?:examples|include)/[\w/]+\.\w+)\)", r"](\1.md)", markdown)
