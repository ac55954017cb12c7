"""Arithmetic that users write in a study, evaluated on arrays and never run as Python."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from flametwin.errors import FlametwinError, suggest

MAX_LENGTH = 1000

# The name in an expression: the NumPy function behind it, and its number of arguments.
FUNCTIONS = {
    **{name: (name, 1) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")},
    "min": ("minimum", 2),
    "max": ("maximum", 2),
    "where": ("where", 3),
}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
# These keep truth values as they are. All others count them as 1 and 0, where NumPy would make True + True true.
_SELECTING = {"logical_not", "logical_and", "logical_or", "minimum", "maximum", "where"}

_Step = Callable[[Mapping[str, Any]], Any]


class Expression:
    """A parsed formula. `names` holds the variables that it reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        if len(text) > MAX_LENGTH:
            raise FlametwinError(f"a formula has {len(text)} characters; keep it under {MAX_LENGTH}")
        try:
            self._run = self._compile(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, OverflowError) as error:
            raise FlametwinError(f"{text!r} is not a formula; write one such as 'a / (b + 1)'") from error

    def __call__(self, values: Mapping[str, Any]) -> Any:
        import numpy as np

        if missing := sorted(self.names - set(values)):
            raise FlametwinError(f"{self.text!r} uses unknown {missing[0]!r}; {suggest(missing[0], values)}")
        with np.errstate(all="ignore"):
            return self._run(values)

    def _compile(self, node: ast.expr) -> _Step:
        match node:
            case ast.Constant(value=int() | float() as number):
                value = float(number)
                return lambda _: value
            case ast.Name(id=name):
                self.names.add(name)
                return operator.itemgetter(name)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return _apply(_OPERATORS[type(op)], self._compile(node.left), self._compile(node.right))
            case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
                return _apply(_OPERATORS[type(sign)], self._compile(node.operand))
            case ast.BoolOp(op=joint):
                join = functools.partial(_apply, _OPERATORS[type(joint)])
                return functools.reduce(join, map(self._compile, node.values))
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                sides = [self._compile(side) for side in (node.left, *node.comparators)]
                links = [_apply(_OPERATORS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops)]
                return functools.reduce(functools.partial(_apply, "logical_and"), links)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
                function, count = FUNCTIONS[name]
                if len(node.args) != count:
                    raise FlametwinError(f"in {self.text!r}, give {name}() {count} argument(s)")
                return _apply(function, *map(self._compile, node.args))
        raise FlametwinError(
            f"{self.text!r} may not contain {ast.unparse(node)!r}; use names, numbers, + - * / **, "
            f"comparisons, and, or, not, and the functions {', '.join(FUNCTIONS)}"
        )


def _apply(function: str, *arguments: _Step) -> _Step:
    def step(values: Mapping[str, Any]) -> Any:
        import numpy as np  # only on use, so that reading a study stays quick

        operands = [argument(values) for argument in arguments]
        if function not in _SELECTING:
            operands = [item * 1.0 if np.asarray(item).dtype.kind in "biu" else item for item in operands]
        return getattr(np, function)(*operands)

    return step
