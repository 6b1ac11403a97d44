"""Model files: plain arrays with a format version and their provenance, in one .npz."""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from spinemetry.errors import InputError

FORMAT = 1
SHIPPED = Path(__file__).parent.parent / "models"

Arrays = dict[str, np.ndarray]
Model = TypeVar("Model")


def nest(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """File one part's arrays under a prefix."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays filed under a prefix."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def write_model(path: Path, kind: str, arrays: Arrays, provenance: Mapping[str, Any]) -> None:
    """Write a model whole or not at all."""
    header = json.dumps({"format": FORMAT, "kind": kind, "provenance": provenance})
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with zipfile.ZipFile(partial, "w") as archive:
        for name, array in {"header": np.array(header), **arrays}.items():
            # A network's weights shrink by a tenth, and unpacking them would take longer than running it.
            is_weights = np.asarray(array).dtype == np.float16
            archive.compression = zipfile.ZIP_STORED if is_weights else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    partial.replace(path)


def remembered(read: Callable[[Path], Model]) -> Callable[[Path], Model]:
    """Have a reader of models keep its last few, for as long as their files don't change."""
    cached = lru_cache(maxsize=3)(lambda path, _stamp: read(path))
    return lambda path: cached(path, path.exists() and (path.stat().st_mtime_ns, path.stat().st_ino))


def read_model(path: Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """A model's arrays and its provenance, which gains its `kind` and a `version` from its content."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
            checksum = zlib.crc32(repr([member.CRC for member in file.zip.infolist()]).encode())
        header = json.loads(str(arrays.pop("header")))
        version, stored, provenance = header["format"], header["kind"], header["provenance"]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: damaged, or not a Spinemetry model") from error
    if version > FORMAT:
        raise InputError(f"{path}: model format {version} needs a newer Spinemetry")
    if stored != kind:
        raise InputError(f"{path}: this is a {stored} model, but a {kind} model is needed")
    return arrays, {**provenance, "kind": kind, "version": f"{kind}-{checksum:08x}"}
