"""Write reference/api.md from the docstrings: python docs/make_api.py"""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe
import typer

from radarshot.cli import app

PAGE = Path(__file__).parent / "reference/api.md"
SOURCE = Path(__file__).parents[1] / "src"

INTRODUCTION = """\
<!-- Written by make_api.py from the docstrings. Change those, and run it. -->

# API

The names assume `import radarshot as rs`. A tuple such as (echoes, samples) is the shape of an array, and
[the glossary](glossary.md) defines the terms. Invalid input raises a subclass of `ValueError`; see
[Errors](#errors). [The commands](#commands) are at the end."""

COMMANDS = """\
## Commands

Each has `--help`. Results go to standard output, and progress and messages to standard error. Both are UTF-8.

An output replaces an earlier radarshot output of its type: a model, a recognizer, answers, a plot, a report
or an export. It needs `--overwrite` to replace a file of any other type, or a file with targets or echoes
that the new one lacks. `inspect -o` replaces only what it saved from the same input, and `simulate` only
simulated echoes. An input is never replaced. In Python, `save` and `export` replace a file of their own
type, and others with `overwrite=True`.

| `radarshot` | |
| --- | --- |"""

SECTIONS = {
    "radarshot": "Main names",
    "radarshot.recognition": "Results of a recognizer",
    "radarshot.io": "Reading",
    "radarshot.evaluation": "Evaluation",
    "radarshot.dsp": "Signal functions",
    "radarshot.simulate": "Simulation",
    "radarshot.studies": "The papers",
    "radarshot.methods": "Writing a method",
    "radarshot.testing": "Checking a method",
    "radarshot.exceptions": "Errors",
}
# Exported only for the package's other parts.
INTERNAL = {"FALSE_REJECTION", "Gallery", "DEFAULT_METHOD"}

ParameterKind = griffe.ParameterKind


def build_page() -> str:
    package = griffe.load("radarshot", search_paths=[SOURCE], allow_inspection=False)
    contents, body, seen = ["| Part | Names |", "| --- | --- |"], [], set()
    for path, title in SECTIONS.items():
        links = []
        body.append(f"## {title}")
        for name, item in list_exports(package.modules_collection[path]):
            if item.path not in seen:
                seen.add(item.path)
                heading = f"{'class ' if item.is_class else ''}{path.replace('radarshot', 'rs')}.{name}"
                anchor = heading.replace(".", "").replace(" ", "-").lower()
                links.append(f"[`{name}`](#{anchor})")
                body += [f"### {heading}", *format_entry(item)]
        contents.append(f"| {title} | {', '.join(links)} |")
    return (
        "\n\n".join([INTRODUCTION, "\n".join(contents), *body, "\n".join([COMMANDS, *list_commands()])])
        + "\n"
    )


def list_commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        yield f"| `{name}` | {command.help.splitlines()[0]} |"


def list_exports(module: griffe.Module) -> Iterator[tuple[str, griffe.Object]]:
    """Yield the names in `__all__` or, in a lazy package, those that its stub imports."""
    stub = module.filepath.with_suffix(".pyi")
    names = re.findall(r" as (\w+)", stub.read_text()) if stub.exists() else module.exports
    for name in sorted(set(names) - INTERNAL, key=lambda name: (name.lower(), name)):
        member = module.members[name]
        item = member.final_target if member.is_alias else member
        if not item.is_module:
            yield name, item


def format_entry(item: griffe.Object) -> Iterator[str]:
    if not item.docstring:
        raise ValueError(f"{item.path} is public, so it needs a docstring.")
    # A dataclass is a result, which users read but do not construct.
    if item.is_function or ("__init__" in item.members and "dataclass" not in item.labels):
        yield f"`{format_signature(item)}`"
    yield from format_docstring(item)
    members = [member for name, member in item.members.items() if name[0] != "_" and member.docstring]
    if item.is_class and members:
        rows = (f"| `{format_signature(member)}` | {format_table_cell(member)} |" for member in members)
        yield "\n".join(["| Member | |", "| --- | --- |", *rows])


def format_docstring(item: griffe.Object) -> Iterator[str]:
    """Yield the paragraphs of a Google-style docstring as Markdown."""
    text, *sections = re.split(
        r"^(Args|Returns|Yields|Raises|Examples?):\n", item.docstring.value, flags=re.MULTILINE
    )
    yield text.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title.startswith("Example"):
            yield f"```pycon\n{body}\n```"
        elif title in ("Args", "Raises"):
            items = re.sub(r"\n +", " ", body)
            prefix = "Raises " if title == "Raises" else ""
            yield re.sub(r"^([\w*, .]+):", rf"- {prefix}`\1`:", items, flags=re.MULTILINE)
        else:
            yield f"{title}: {' '.join(body.split())}"


def format_table_cell(member: griffe.Object) -> str:
    text = " ".join(part for part in format_docstring(member) if not part.startswith("```"))
    text = re.sub(r"- (?=(Raises )?`[\w*, .]+`:)|(?=Returns: )", "<br>", text)
    return " ".join(text.split()).replace("|", r"\|")


def format_signature(item: griffe.Object) -> str:
    if item.is_attribute:
        return item.name
    words: list[str] = []
    for parameter in item.parameters:
        if parameter.kind is ParameterKind.var_positional:
            words.append(f"*{parameter.name}")
        elif parameter.kind is ParameterKind.var_keyword:
            words.append(f"**{parameter.name}")
        elif parameter.name not in ("self", "cls"):
            if parameter.kind is ParameterKind.keyword_only and not any(word[0] == "*" for word in words):
                words.append("*")
            words.append(parameter.name + format_default(parameter.default, item))
    is_static = item.labels & {"classmethod", "staticmethod"}
    return f"{f'{item.parent.name}.' if is_static else ''}{item.name}({', '.join(words)})"


def format_default(value: str | griffe.Expr | None, item: griffe.Object) -> str:
    """A named constant is shown by its value, if that is a plain one."""
    if isinstance(value, griffe.ExprName) and value.canonical_path.startswith("radarshot."):
        constant = item.modules_collection[value.canonical_path].value
        value = constant if isinstance(constant, str | griffe.ExprTuple) else value
    return "" if value is None else f"={value}"


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8")
