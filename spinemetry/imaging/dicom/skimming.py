"""Skim a header, to see whether it is like one that pydicom has already read.

The files of a series differ in a few values. Stepping over their elements is much quicker than parsing.
"""

import struct
from collections.abc import Mapping
from typing import IO, NamedTuple

from pydicom import uid
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

USUAL_HEADER_BYTES = 32_768
_AFTER_PREAMBLE = 132
_AFTER_FILE_META, _SYNTAX = 0x00030000, 0x00020010
_FOR_DECODING = frozenset({0x00020002, _SYNTAX, 0x00080005})
"""The file's class, transfer syntax and character set."""
_ITEM, _SEQUENCE_END, _UNDEFINED_LENGTH = 0xFFFEE000, 0xFFFEE0DD, 0xFFFFFFFF
_SHORT, _LONG = ({vr.encode() for vr in vrs} for vrs in (EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32))
_OPAQUE = (None, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian)
_element, _length = struct.Struct("<HH2sH").unpack_from, struct.Struct("<L").unpack_from


class Skimmed(NamedTuple):
    likeness: tuple
    """Equal for headers that have the same wanted elements, and differ at most in the values of `own`."""
    own: dict[str, bytes]
    """By keyword."""
    end: int
    """Where in the file the skimming stopped."""


def skim(stream: IO[bytes], wanted: frozenset[int], own: Mapping[int, str], before: int) -> Skimmed | None:
    """The elements before a tag. None if the header is damaged, very long or unusually encoded."""
    head = stream.read(USUAL_HEADER_BYTES)
    stream.seek(0)
    if not head.startswith(b"DICM", _AFTER_PREAMBLE - 4):
        return None
    try:
        values, at = _values(head, _AFTER_PREAMBLE, _FOR_DECODING, _AFTER_FILE_META, implicit=False)
        if (syntax := values.get(_SYNTAX, b"").rstrip(b"\0 ").decode() or None) in _OPAQUE:
            return None
        rest, at = _values(head, at, wanted | _FOR_DECODING, before, syntax == uid.ImplicitVRLittleEndian)
    except (struct.error, ValueError):
        return None
    varying = {keyword: rest.pop(tag) for tag, keyword in own.items() if tag in rest}
    return Skimmed((*values.items(), *rest.items(), *varying), varying, at)


def _values(
    head: bytes, at: int, wanted: frozenset[int], before: int, implicit: bool
) -> tuple[dict[int, bytes], int]:
    """The bytes of wanted elements outside any sequence, and where the elements before a tag end."""
    values: dict[int, bytes] = {}
    depth = 0
    while True:
        group, number, vr, length = _element(head, at)
        tag = group << 16 | number
        if tag >= before and not depth:
            return values, at
        if implicit or tag >= _ITEM:
            (length,), at = _length(head, at + 4), at + 8
        elif vr in _SHORT:
            at += 8
        elif vr in _LONG:
            (length,), at = _length(head, at + 8), at + 12
        else:
            raise ValueError("no such value representation")
        if tag in wanted and not depth:
            if length == _UNDEFINED_LENGTH:
                raise ValueError("a wanted sequence doesn't give its length")
            values[tag] = head[at : at + length]
        if length != _UNDEFINED_LENGTH:
            at += length
            depth -= tag == _SEQUENCE_END
        elif tag != _ITEM:
            depth += 1
