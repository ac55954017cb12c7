"""Cells as numbers, with a decimal point or a decimal comma."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flametwin.errors import FlametwinError
from flametwin.space import Array
from flametwin.tables.blocks import Block, Source

_OTHER = {".": ",", ",": "."}
_GRAMMAR = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, other in _OTHER.items()
}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_EVIDENCE_ROWS = 100


class Numbers:
    """Reads the numeric columns of one table.

    Only a cell such as `1,234` has two readings. The table's other numbers settle it, or `mark` does.
    """

    def __init__(self, source: Source, columns: Sequence[int], mark: str | None = None) -> None:
        self.source, self.columns, self.mark = source, columns, mark

    def read(self, block: Block) -> list[Array]:
        """An array for each column, with NaN where a cell is not a finite number."""
        if self.mark is None:
            self.mark = self._settle(block)
        found = [_floats(block.cells[i], self.mark or ".") for i in self.columns]
        return [np.where(np.isinf(item), np.nan, item) if np.isinf(item).any() else item for item in found]

    def _settle(self, block: Block) -> str | None:
        texts = {i: block.cells[i] for i in self.columns if pa.types.is_string(block.cells[i].type)}
        if not texts:
            return None
        for rows in (_EVIDENCE_ROWS, None):
            cells = _tidy(pa.concat_arrays([column[:rows] for column in texts.values()]).unique())
            fits = {mark: _matches(cells, grammar) for mark, grammar in _GRAMMAR.items()}
            proven = [mark for mark in fits if (fits[mark] & ~fits[_OTHER[mark]]).any()]
            if len(proven) == 1:
                return proven[0]
        # Semicolons and decimal commas go together, so only there is a lone 1.234 in doubt.
        doubt = _EITHER if self.source.delimiter == ";" else _EITHER.replace("[.,]", ",")
        for i, column in texts.items():
            for row in np.flatnonzero(_matches(_tidy(column), doubt))[:1]:
                cell = column[row].as_py().strip()
                raise FlametwinError(
                    f"{self.source.path.name}, row {block.rows[row]}, column {self.source.columns[i].name}: "
                    f"{cell} may have a decimal mark or a thousands mark; write {cell}0 or "
                    f"{cell[:-4]}{cell[-3:]}, or for a plant log set `decimal`"
                )
        return None


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _tidy(cells: Any) -> Any:
    return pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")), "−", "-")


def _cast(cells: Any) -> Array:
    floats = cells if pa.types.is_float64(cells.type) else cells.cast(pa.float64())
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def _floats(cells: Any, mark: str) -> Array:
    if not pa.types.is_string(cells.type):
        return _cast(cells)
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        quick = cells if mark == "." else pc.replace_substring(cells, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast(quick)
        # Blanks and states such as `Bad Data` sort outside the digits and signs.
        quick = pc.ascii_trim_whitespace(quick)
        usual = pc.and_(pc.greater(quick, "-"), pc.less(quick, ":"))
        with contextlib.suppress(pa.ArrowInvalid):
            values, rest = np.empty(len(cells)), pc.invert(usual)
            values[usual.to_numpy(zero_copy_only=False)] = _cast(quick.filter(usual))
            values[rest.to_numpy(zero_copy_only=False)] = _by_grammar(cells.filter(rest), mark)
            return values
    return _by_grammar(cells, mark)


def _by_grammar(cells: Any, mark: str) -> Array:
    """Each cell by the table's decimal mark, or by the other where only that makes sense of it."""
    coded = cells.dictionary_encode()
    distinct = _tidy(coded.dictionary)
    values = np.full(len(distinct), np.nan)
    for decimal in (_OTHER[mark], mark):
        fits = _matches(distinct, _GRAMMAR[decimal])
        bare = pc.replace_substring_regex(distinct.filter(fits), f"[{_OTHER[decimal]} '’]", "")
        values[fits] = _cast(pc.replace_substring(bare, ",", "."))
    return np.asarray(values[coded.indices.to_numpy()])
