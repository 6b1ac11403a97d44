"""What one folder or zip holds. This reads headers, so it runs in a worker."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from spinemetry.batch.cases import Case, Part, stamp_of
from spinemetry.cases.result_file import digest
from spinemetry.errors import InputError
from spinemetry.imaging.files import (
    File,
    data_files,
    data_members,
    is_volume_file,
    is_zip,
    open_file,
    unsupported_format,
    zip_members,
)
from spinemetry.imaging.limits import check_files
from spinemetry.progress import Progress

if TYPE_CHECKING:
    from spinemetry.imaging.dicom.headers import Identity

FILM_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_SIDECARS = (".json", ".txt", ".xml", ".csv", ".html", ".pdf", ".raw", ".zraw", ".exe", ".dll")
_NOT_FILMS = ("CT", "MR", "PT", "NM", "US", "SEG", "RTDOSE", "RTIMAGE")


@dataclass(frozen=True)
class Listing:
    """The files of one folder, or a zip."""

    path: Path
    part: Part | None = None
    """None for a zip."""
    named: bool = False
    """Whether the user named these files, so that none may be passed over as a stray."""


@dataclass(frozen=True)
class Find:
    """A case, or the share of a DICOM study that lies in one folder."""

    case: Case
    instances: frozenset[str] = frozenset()
    """A sample of its instance UIDs, by which a copy is told from a continuation."""
    has_images: bool = True
    whole: str = ""
    """The same for all the shares of a study. Without a study UID, only a series can be put together."""
    unreadable: bool = False
    """Whether it seems to be DICOM, but nothing in it says whose it is."""


def survey(listing: Listing, films: bool, progress: Progress) -> list[Find]:
    if listing.part is not None:
        check_files(listing.path, len(names := listing.part.names))
        return list(_finds(listing, listing.path, [listing.path / name for name in names], films, progress))
    with zip_members(listing.path) as members:
        folders = defaultdict(list)
        for member in members:
            folders[PurePosixPath(member.info.filename).parent].append(member)
        return [
            find
            for folder, files in folders.items()
            for find in _finds(listing, listing.path.joinpath(*_harmless(folder)), files, films, progress)
        ]


def _harmless(folder: PurePosixPath) -> list[str]:
    return ["_" if part in ("..", "/", "//") else part for part in folder.parts]


def _finds(
    listing: Listing, folder: Path, files: Sequence[File], films: bool, progress: Progress
) -> Iterator[Find]:
    headers = (file for file in files if is_volume_file(file.name))
    data = {file: data_files(file) if isinstance(file, Path) else data_members(file) for file in headers}
    detached = {path for own in data.values() for path in own}

    def case(own: Sequence[File], place: Path, study: str = "", error: str | None = None) -> Case:
        names = (file.name if isinstance(file, Path) else file.info.filename for file in own)
        stamp = stamp_of([*own, *data.get(own[0], ())])
        return Case(str(place), str(place), (Part.of(listing.path, names),), study, stamp, error)

    studies: dict[str, list[tuple[File, Identity]]] = defaultdict(list)
    damaged = []
    known: dict[tuple, Identity] = {}
    for done, file in enumerate(files):
        progress("Finding cases", done / len(files))
        name, place = file.name.lower(), folder / file.name
        if file in detached or (films and not listing.named and _is_stack(file)):
            continue
        if is_volume_file(name) or (films and name.endswith(FILM_SUFFIXES)):
            yield Find(case([file], place))
        elif refusal := "a zip within a zip isn't read; unpack it first" * is_zip(name) or unsupported_format(
            name
        ):
            yield Find(case([file], place, error=f"{place}: {refusal}"))
        elif name.endswith(_SIDECARS + FILM_SUFFIXES) and not listing.named:
            continue
        elif (identity := _identify(file, known)) is None:
            if listing.named and not _is_index(file):
                yield Find(case([file], place))
        elif isinstance(identity, InputError) and films:
            yield Find(case([file], place))
        elif isinstance(identity, InputError):
            damaged.append(file)
        elif not films:
            studies[_study_of(identity)].append((file, identity))
        elif listing.named or (identity.is_image and identity.modality not in _NOT_FILMS):
            yield Find(case([file], place, _study_of(identity)))

    def where(own: Sequence[File]) -> Path:
        return folder / own[0].name if len(own) == 1 and (listing.named or len(files) > 1) else folder

    # Damaged files belong to the folder's study if it has just one. Otherwise nobody can say whose they are.
    imaged = [study for study, members in studies.items() if any(who.is_image for _, who in members)]
    for study, members in studies.items():
        own = [file for file, _ in members] + (damaged if imaged == [study] else [])
        instances = sorted(who.instance_uid for _, who in members)
        sample = frozenset(instances[:2] + instances[-2:]) - {""}
        series = frozenset(who.series_uid for _, who in members) - {""}
        whole = study if members[0][1].study_uid else digest(study, sorted(series))
        yield Find(replace(case(own, where(own), study), uids=series), sample, study in imaged, whole)
    if damaged and len(imaged) != 1:
        yield Find(case(damaged, where(damaged)), unreadable=True)


def _identify(file: File, known: "dict[tuple, Identity]") -> "Identity | InputError | None":
    """Whose a DICOM file is, or why that can't be read. None for a stray or an index file."""
    from spinemetry.imaging.dicom.headers import identity_of

    try:
        return identity_of(file, known)
    except InputError as error:
        return error


def _is_index(file: File) -> bool:
    """Of a file that has no identity. It is an index if it is DICOM at all."""
    from spinemetry.imaging.dicom.headers import NotDicom, read_header, without_warnings

    with suppress(NotDicom), open_file(file) as stream, without_warnings():
        read_header(stream, before=0)
        return True
    return False


def _is_stack(file: File) -> bool:
    """Whether it is a volume, and so no film. One that can't be read is a case, which will say why."""
    if not isinstance(file, Path) or not is_volume_file(file.name):
        return False
    from spinemetry.imaging.image_files import is_stack

    with suppress(InputError):
        return is_stack(file)
    return False


def _study_of(identity: "Identity") -> str:
    return digest(identity.patient, identity.study_uid or None)
