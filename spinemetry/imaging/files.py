"""The files of an input, whether they lie in a folder or in a zip. A zip is read in place."""

import io
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from spinemetry.errors import InputError
from spinemetry.imaging.limits import check_files, check_unpacked

_PAIR_SUFFIXES = (".hdr", ".hdr.gz")
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", *_PAIR_SUFFIXES)
_UNSUPPORTED = {
    "MINC": (".mnc", ".mnc.gz"),
    "FreeSurfer's MGH": (".mgh", ".mgz"),
    "Philips PAR/REC": (".par",),
    "GIPL": (".gipl", ".gipl.gz"),
    "VTK": (".vtk", ".vti"),
    "Scanco": (".isq", ".aim"),
    "HDF5": (".h5", ".hdf5"),
    "A NumPy array": (".npy", ".npz"),
}
_ARCHIVES = (".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".iso", ".mrb", ".dcm.gz")
_HEADER_BYTES = 1_000_000
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_DICOM_NAME = re.compile(r".*\.(dcm|dicom|ima)|[^.]*\d(\.\d+)*|.*\.\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    """A file in a zip."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    @property
    def name(self) -> str:
        return PurePosixPath(self.info.filename).name

    def __str__(self) -> str:
        return f"{self.archive.filename}/{self.info.filename}"


File = Path | Member


def open_file(file: File) -> IO[bytes]:
    if isinstance(file, Path):
        return file.open("rb")
    return io.BufferedReader(file.archive.open(file.info))  # type: ignore[type-var]


def is_volume_file(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)


def unsupported_format(name: str) -> str | None:
    """Why a file of this name isn't read, if it is an image or an archive of a kind that isn't."""
    if name.lower().endswith(_ARCHIVES):
        return "this kind of archive isn't read; unpack it first"
    for kind, suffixes in _UNSUPPORTED.items():
        if name.lower().endswith(suffixes):
            return f"{kind} is an unsupported format; convert it to NIfTI or NRRD, or give the DICOM files"
    return None


def text_header(path: File) -> dict[str, str]:
    """The fields of a NRRD or MetaImage header, by their names in lower case without spaces."""
    fields = {}
    with open_file(path) as file:
        nrrd = path.name.lower().endswith((".nrrd", ".nhdr"))
        while (
            file.tell() < _HEADER_BYTES
            and (line := file.readline(_HEADER_BYTES))
            and "elementdatafile" not in fields
        ):
            if nrrd and not line.strip():
                break
            name, _, value = os.fsdecode(line).partition(":" if nrrd else "=")
            fields[name.replace(" ", "").lower()] = value.strip()
    return fields


def data_files(path: Path) -> list[Path]:
    """The files that hold the voxels of a header which doesn't hold them itself."""
    files = [path.parent / name for name in _data_names(path)]
    if path.name.lower().endswith(_PAIR_SUFFIXES):
        return [next(filter(Path.is_file, files), files[0])]
    return files


def data_members(header: Member) -> list[Member]:
    """Like `data_files`, but only those that the zip has beside the header."""
    folder = header.info.filename.removesuffix(header.name)
    present = set(header.archive.namelist()) if (names := _data_names(header)) else set()
    return [
        Member(header.archive, header.archive.getinfo(folder + n)) for n in names if folder + n in present
    ]


def _data_names(path: File) -> list[str]:
    """What a header calls its data files. For a NIfTI pair, each name that its one file may have."""
    name = path.name.lower()
    if name.endswith(_PAIR_SUFFIXES):
        return [
            path.name[: name.rindex(".hdr")] + suffix for suffix in (".img", ".img.gz", ".IMG", ".IMG.GZ")
        ]
    if not name.endswith((".mha", ".mhd", ".nrrd", ".nhdr")):
        return []
    try:
        fields = text_header(path)
    except (OSError, *_ZIP_ERRORS):  # reading the image will name the cause
        return []
    named = fields.get("elementdatafile") or fields.get("datafile") or "LOCAL"
    if named.startswith("LIST"):
        with open_file(path) as file:
            lines = os.fsdecode(file.read(_HEADER_BYTES)).partition(named)[2].splitlines()
        return [line.strip() for line in lines if line.strip()]
    if numbered := re.fullmatch(r"([^%\s]*%\d{0,2}d[^%\s]*) +(\d{1,5}) +(\d{1,5}) +([1-9]\d*).*", named):
        pattern, first, last, step = numbered.groups()
        return [pattern % number for number in range(int(first), int(last) + 1, int(step))]
    return [] if named.upper() == "LOCAL" else [named]


def listed(files: Sequence[File], most: int = 20) -> str:
    names = ", ".join(file.name for file in files[:most])
    return names if len(files) <= most else f"{names} and {len(files) - most} more"


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def is_named_like_dicom(name: str) -> bool:
    return _DICOM_NAME.fullmatch(name) is not None


def is_clutter(name: str) -> bool:
    """What operating systems and disc burners leave beside the images."""
    return name.startswith(".") or name.upper() in ("__MACOSX", "DICOMDIR", "DIRFILE", "THUMBS.DB")


def walk(root: Path) -> Iterator[tuple[Path, list[str] | OSError]]:
    """Each folder under a root once, in order, with its files' names or why it can't be listed."""
    waiting, seen = [root], set()
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as scan:
                entries = sorted((e for e in scan if not is_clutter(e.name)), key=lambda e: e.name)
        except OSError as error:
            yield folder, error
            continue
        waiting += [folder / entry.name for entry in reversed(entries) if entry.is_dir()]
        yield folder, [e.name for e in entries if e.is_file() or (e.is_symlink() and not e.is_dir())]


@contextmanager
def zip_members(path: Path) -> Iterator[list[Member]]:
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError(f"{path}: damaged, or not a zip") from error
    with archive:
        members = [Member(archive, info) for info in archive.infolist() if not info.is_dir()]
        check_files(path, len(members))
        check_unpacked(path, sum(member.info.file_size for member in members))
        if any(member.info.flag_bits & 1 for member in members):
            raise InputError(f"{path}: the zip is protected by a password; unpack it first")
        yield sorted((m for m in members if not is_clutter(m.name)), key=lambda m: m.info.filename)


@contextmanager
def files_of(path: Path) -> Iterator[list[File]]:
    """Every file under a folder or in a zip, or the one file."""
    if path.name.upper() == "DICOMDIR":
        path = path.parent
    if path.is_dir():
        files: list[File] = []
        for folder, names in walk(path):
            if isinstance(names, OSError):
                raise InputError(f"{folder}: {names.strerror}")
            files += [folder / name for name in names]
            check_files(path, len(files))
        yield files
    elif is_zip(path.name):
        with zip_members(path) as members:
            yield list(members)
    elif path.suffix == ".img" and path.with_suffix(".hdr").is_file():
        yield [path.with_suffix(".hdr")]
    else:
        yield [path]


@contextmanager
def on_disk(file: File, source: object) -> Iterator[Path]:
    """For libraries that want a path. A zip's member is unpacked with its data files, and nowhere else."""
    if isinstance(file, Path):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, _harmless(file.name))
        _unpack(file, path, source)
        if any(name != _harmless(name) for name in _data_names(path)):
            raise InputError(f"{source}: its data file must lie beside it in the zip")
        for data in data_members(file):
            _unpack(data, path.with_name(_harmless(data.name)), source)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(source))) from error


def _harmless(name: str) -> str:
    """A name that can only be that of a file in the folder where it is written."""
    return re.sub(r'[\\/:*?"<>|\0]|^\.+$', "_", name)[-100:]


def _unpack(member: Member, path: Path, source: object) -> None:
    try:
        with open_file(member) as packed, path.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    except _ZIP_ERRORS as error:
        raise InputError(f"{source}: damaged in the zip") from error


def check_present(path: Path) -> None:
    try:
        empty = path.stat().st_size == 0 and not path.is_dir()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if empty:
        raise InputError(f"{path}: the file is empty")
