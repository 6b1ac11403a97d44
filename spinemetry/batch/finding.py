"""From what the user named to cases: one for each image file or film, and one for each DICOM study."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spinemetry.batch.cases import Case, Part, is_case_name
from spinemetry.batch.pool import Failure, Runner
from spinemetry.batch.survey import FILM_SUFFIXES, Find, Listing, survey
from spinemetry.cases.result_file import digest
from spinemetry.cases.storage import FAILURE, REPORT, RESULT
from spinemetry.errors import InputError
from spinemetry.imaging.files import VOLUME_SUFFIXES, check_present, is_clutter, is_zip, walk
from spinemetry.imaging.mask_pairs import pair_masks
from spinemetry.progress import Progress, silent

_UNREADABLE = "files that may hold more of this study can't be read"


def find_cases(
    inputs: Sequence[Path], films: bool, runner: Runner, progress: Progress = silent
) -> list[Case]:
    """Every input gives at least one case, if only a failed one that says why."""
    named_folders = {absolute(path) for path in inputs}
    found: list[tuple[Path, Find]] = []
    for root, own in _finds_by_input(inputs, films, runner, progress).items():
        own = own if films else _joined(own)
        if len(own) == 1 and own[0].case.study and not films and not Path(own[0].case.place).is_file():
            own = [replace(own[0], case=replace(own[0].case, source=str(root)))]
        if len(own) > 1 and root.is_dir() and root in named_folders:
            # In a tree of patients, an empty folder is an export that came to nothing.
            own += [Find(failed_case(path, f"{path}: holds no files")) for path in _empty_folders(root)]
        kind = "radiograph" if films else "DICOM images, and no NIfTI, NRRD or MetaImage file"
        found += [(root, find) for find in own or [Find(failed_case(root, f"{root}: holds no {kind}"))]]
    finds = _joined((find for _, find in found), across_inputs=True)
    cases = list({find.case.name: find.case for find in finds}.values())
    return _with_unreadable(cases, [(root, Path(f.case.place)) for root, f in found if f.unreadable])


def _finds_by_input(
    inputs: Sequence[Path], films: bool, runner: Runner, progress: Progress
) -> dict[Path, list[Find]]:
    finds: dict[Path, list[Find]] = defaultdict(list)
    roots: dict[Listing, Path] = {}
    for root, listing in _listings(inputs):
        if isinstance(listing, Listing):
            roots.setdefault(listing, root)
        else:
            finds[root].append(listing)
    surveyed = {}
    for listing, outcome in runner.map(partial(_survey, films), roots):
        if isinstance(outcome, Failure):
            outcome = [Find(failed_case(listing.path, outcome.naming(listing.path)))]
        surveyed[listing] = outcome
        progress("Finding cases", len(surveyed) / len(roots))
    for listing, root in roots.items():
        finds[root] += surveyed.pop(listing)
    return finds


def with_masks(cases: Sequence[Case], given: Sequence[Path]) -> list[Case]:
    """Give each scan its mask: one of those given, or else one that was found among the scans."""
    at: dict[Path, list[Case]] = defaultdict(list)
    for case in cases:
        at[Path(case.place)].append(case)
    # A name doesn't say whose a mask is where several studies share a folder. Masks in a zip stand alone.
    pairable = {place: own[0] for place, own in at.items() if len(own) == 1 and _may_pair(own[0])}
    others = [case for place, own in at.items() if place not in pairable for case in own]
    pairs = pair_masks(pairable, given)
    scans = [*others, *(replace(pairable[pair.scan], mask=pair.mask) for pair in pairs if pair.scan)]
    if len(given) == 1 and scans:
        return [replace(case, mask=given[0]) for case in scans]
    return scans + [Case(str(pair.mask), str(pair.mask), mask=pair.mask) for pair in pairs if not pair.scan]


def _may_pair(case: Case) -> bool:
    return not case.error and bool(case.study or Path(case.place).exists())


def failed_case(path: Path, error: str) -> Case:
    return Case(str(path), str(path), error=error)


def _empty_folders(root: Path) -> list[Path]:
    folders = (path for path in sorted(root.iterdir()) if path.is_dir() and not is_clutter(path.name))
    return [path for path in folders if os.access(path, os.R_OK) and not any(path.iterdir())]


def _survey(films: bool, listing: Listing, progress: Progress) -> list[Find]:
    return survey(listing, films, progress)


def _listings(inputs: Iterable[Path]) -> Iterator[tuple[Path, Listing | Find]]:
    """Each listing with the input that it came from. Files named together in one folder make one listing."""
    named = defaultdict(list)
    for path in dict.fromkeys(absolute(path) for path in inputs):
        try:
            # An image that has been emptied is still a case, so that its old result is withdrawn.
            if not (path.is_file() and path.name.lower().endswith(VOLUME_SUFFIXES + FILM_SUFFIXES)):
                check_present(path)
        except InputError as error:
            yield path, Find(failed_case(path, str(error)))
            continue
        if path.name.upper() == "DICOMDIR":
            path = path.parent
        if path.is_dir():
            yield from ((path, listing) for listing in _listings_under(path))
        elif is_zip(path.name):
            yield path, Listing(path)
        else:
            named[path.parent].append(path.name)
    for folder, names in named.items():
        root = folder / names[0] if len(names) == 1 else folder
        yield root, Listing(folder, Part.of(folder, names), named=True)


def _listings_under(root: Path) -> Iterator[Listing | Find]:
    stored: set[Path] = set()
    for folder, names in walk(root):
        if folder.parent in stored or (isinstance(names, list) and _is_stored_case(folder, names)):
            stored.add(folder)
        elif isinstance(names, OSError):
            yield Find(failed_case(folder, f"{folder}: {names.strerror}"), unreadable=True)
        else:
            yield from (Listing(folder / name) for name in names if is_zip(name))
            loose = [name for name in names if not is_zip(name)]
            if loose or folder == root:
                yield Listing(folder, Part.of(folder, loose))


def _is_stored_case(folder: Path, names: list[str]) -> bool:
    return is_case_name(folder.name) and not {RESULT, FAILURE, REPORT}.isdisjoint(names)


def absolute(path: Path) -> Path:
    """Without "..", but with links left as the user knows them."""
    return Path(os.path.normpath(path.absolute()))


def _joined(finds: Iterable[Find], across_inputs: bool = False) -> list[Find]:
    """Join the folders of each study. One that repeats its images is a copy, and a case of its own."""
    groups: list[list[Find]] = []
    latest: dict[tuple[str, str], list[Find]] = {}
    for find in finds:
        key = find.whole, Path(find.case.place).anchor  # two drives have no folder in common
        group = latest.get(key) if find.whole else None
        if group is None or any(find.instances & other.instances for other in group):
            groups.append(group := [])
            latest[key] = group
        group.append(find)
    return [_as_one(group, across_inputs) for group in groups if any(find.has_images for find in group)]


def _as_one(finds: Sequence[Find], across_inputs: bool) -> Find:
    """Inputs that lie far apart go by the first one's name, since their common folder may be a whole disk."""
    if len(finds) == 1:
        return finds[0]
    shares = [find.case for find in finds]
    place = os.path.commonpath([share.place for share in shares])
    apart = across_inputs and any(Path(share.source).parent != Path(place) for share in shares)
    parts = tuple(part for share in shares for part in share.parts)
    uids = frozenset().union(*(share.uids for share in shares))
    stamp = digest([share.stamp for share in shares])
    case = Case(shares[0].source if apart else place, place, parts, shares[0].study, stamp, uids=uids)
    return Find(case, frozenset().union(*(find.instances for find in finds)), whole=finds[0].whole)


def _with_unreadable(cases: list[Case], unreadable: Sequence[tuple[Path, Path]]) -> list[Case]:
    """A study isn't cleared if it is the only neighbour of an unreadable folder, which may be its series.

    Each such folder is given with its input, beside which the search for neighbours ends.
    """
    places = {place for _, place in unreadable}
    within: dict[Path, list[int]] = defaultdict(list)
    for index, case in enumerate(cases if places else ()):
        if not case.error and (case.study or Path(case.place) not in places):
            for folder in (Path(case.place), *Path(case.place).parents):
                within[folder].append(index)
    cases = list(cases)
    for root, place in unreadable:
        around = (within[folder] for folder in (place, *place.parents) if folder.is_relative_to(root.parent))
        if len(nearest := next(filter(None, around), [])) == 1 and (study := cases[nearest[0]]).uids:
            cases[nearest[0]] = replace(study, unseen=(_UNREADABLE,), stamp=digest(study.stamp, _UNREADABLE))
    return cases
