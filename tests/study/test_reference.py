"""docs/settings.md is made from the schema. To renew it: python tests/study/test_reference.py"""

import json
import typing
from pathlib import Path

from pydantic import BaseModel

from flametwin.study import Settings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
INTRODUCTION = """# study.toml

Every setting, made from the schema. A key that is not listed is an error. Paths count from the study's folder.
Formulas may hold names, numbers, `+ - * / **`, comparisons, `and`, `or`, `not`, and `abs`, `sqrt`, `exp`, `log`,
`log10`, `sin`, `cos`, `tan`, `min`, `max` and `where`. A study has at most 100 parameters, and 5,000 cases at each
fidelity.
"""


def inner_table(kind, path):
    """The table that a setting holds, with its path, if it holds one."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind, path
    parts = typing.get_args(kind)
    if typing.get_origin(kind) is dict:
        return inner_table(parts[1], f"{path}.NAME")
    return inner_table(parts[0], path) if parts else None


def link(path):
    return f"[`[{path}]`](#{path.lower().replace('.', '')})"


def choices(kind):
    """The values that a setting may take, if the schema lists them."""
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return choices(typing.get_args(kind)[0]) if typing.get_origin(kind) is typing.Union else ()


def row(name, field):
    default = field.get_default(call_default_factory=True)
    shown = "required" if field.is_required() else "" if default is None else f"`{json.dumps(default)}`"
    listed = ", ".join(f"`{json.dumps(choice)}`" for choice in choices(field.annotation))
    text = f"{field.description or ''} One of {listed}." if listed else field.description or ""
    return f"| `{name}` | {shown} | {text.strip().replace('|', '&#124;')} |\n"


def section(model, path, seen):
    """`seen` has the path of each table so far, by its class. Keys that one of those has are not listed again."""
    base = next((kind for kind in model.__mro__ if kind in seen), None)
    seen.setdefault(model, path)
    own = {name: field for name, field in model.model_fields.items() if not base or name not in base.model_fields}
    inner = {name: inner_table(field.annotation, f"{path}.{name}".lstrip(".")) for name, field in own.items()}
    rows = "".join(row(name, own[name]) for name, table in inner.items() if not table)
    tables = list(filter(None, inner.values()))
    if path:
        shared = f" It takes the keys of {link(seen[base])}{', and these' * bool(rows)}." if base else ""
        heading = f"\n## `[{path}]`\n\n{' '.join(model.__doc__.split())}{shared}\n"
    else:
        heading = f"{INTRODUCTION}\nIts tables: {', '.join(link(name) for _, name in tables)}.\n"
    keys = f"\n| Key | Default | Meaning |\n|---|---|---|\n{rows}" if rows else ""
    return heading + keys + "".join(section(*table, seen) for table in tables)


def test_the_reference_is_up_to_date():
    assert PAGE.read_text() == section(Settings, "", {})


if __name__ == "__main__":
    PAGE.write_text(section(Settings, "", {}))
