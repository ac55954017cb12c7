"""Building blocks for settings, and validation errors put into a user's words."""

import json
import keyword
import re
import shlex
import typing
from collections.abc import Collection, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from flametwin.errors import FlametwinError, suggest
from flametwin.expressions import Expression


class Section(BaseModel):
    """A table of settings. A key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def is_name(text: str) -> bool:
    """Whether it can stand in a formula and in a template."""
    return bool(re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII)) and not keyword.iskeyword(text)


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError("use a letter followed by letters, digits or _, and no Python keyword")
    return text


def _label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", text, re.ASCII):
        raise ValueError("it names a folder, so use up to 40 letters, digits, - or _")
    return text


def _range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    if bounds[0] == bounds[1]:
        raise ValueError("give two different bounds")
    return bounds


def _formula(text: str) -> str:
    Expression(text)
    return text


def _command(text: str) -> str:
    words = shlex.split(text)
    if not words or any(re.fullmatch(r"&&?|\|\|?|;|<|\d?>.*", word) for word in words):
        raise ValueError("give one program and its arguments; put shell syntax in a script in the template")
    return text


Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[str, AfterValidator(_label)]
Range = Annotated[tuple[float, float], AfterValidator(_range)]
Formula = Annotated[str, AfterValidator(_formula)]
Command = Annotated[str, AfterValidator(_command)]
Vector = tuple[float, float, float]
Value = bool | int | float | str | list[float]


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """The most telling fault, as a sentence. A misspelt key comes before the missing key that it causes."""
    fault = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    keys = [str(key) for key in fault["loc"] if isinstance(key, str) and "[" not in key and "constrained-" not in key]
    where, remedy = ".".join(keys), fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        return f"{where} is not a setting; {suggest(keys[-1], _keys_at(model, keys[:-1]))}"
    if fault["type"] == "missing" and isinstance(fault["input"], dict):
        return f"{where} is missing; add it"
    if fault["type"] == "missing":
        remedy = "give more values"
    remedy = re.sub(r"^(Input|Tuple|List|Dictionary|String) should", "it should", remedy)
    if isinstance(fault["input"], dict):
        return f"{where}: {remedy}" if where else remedy
    return f"{where} is {json.dumps(fault['input'], default=str, ensure_ascii=False)}; {remedy}"


def _keys_at(kind: Any, path: list[str]) -> list[str]:
    """The settings that the table at `path` accepts."""
    if typing.get_origin(kind) is dict:
        return _keys_at(typing.get_args(kind)[1], path[1:])
    if inner := typing.get_args(kind):
        return _keys_at(inner[0], path)
    fields = getattr(kind, "model_fields", {})
    return _keys_at(fields[path[0]].annotation, path[1:]) if path and path[0] in fields else list(fields)


def require_known(where: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse the first of `names` that is not `known`."""
    for name in sorted(set(names) - set(known)):
        raise FlametwinError(f"{where} names unknown {name!r}; {suggest(name, known)}")
