"""The largest inputs that are read. Anything larger is refused from its header."""

import math
from collections.abc import Iterable

from spinemetry.errors import InputError

MAX_VOXELS = 3_200_000_000
"""3,000 slices of 1024 x 1024 are within this."""
MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20 * 10**9


def check_voxels(source: object, shape: Iterable[int]) -> None:
    if (count := math.prod(shape)) > MAX_VOXELS:
        raise InputError(f"{source}: too large: {count:,} voxels, and the limit is {MAX_VOXELS:,}")


def check_files(source: object, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{source}: too large: more than the limit of {MAX_FILES:,} files")


def check_unpacked(source: object, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES / 1e9:g} GB"
        raise InputError(f"{source}: too large: {size / 1e9:,.1f} GB unpacked, and the limit is {limit}")
