"""Users' text files, in the encodings that their programs save."""

import re

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_WESTERN_UNIT = re.compile(rb"[ -?\[]\xb0[CF]|[ -?\[]\xb5g")  # °C and µg, which also spell rare Chinese characters


def decode(data: bytes) -> charset_normalizer.CharsetMatch | None:
    """`str` of the match is the text, and `encoding` names its codec. None if the bytes are no text."""
    unlikely = ["gb18030"] if _WESTERN_UNIT.search(data) else []
    return charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, cp_exclusion=unlikely, threshold=1).best()
