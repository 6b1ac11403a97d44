"""The figures of docs/priors.md and docs/bone.md. About six minutes of one core.

Usage: python benchmarks/follow_up.py DATA [--folds EVALUATION]
"""

import argparse
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np

import spinemetry
from spinemetry.fractures import bone_density
from spinemetry.fractures.change import Change
from spinemetry.fractures.result import Screening
from spinemetry.imaging.levels import LEVELS
from spinemetry.imaging.masks import read_mask
from spinemetry.imaging.reading import read_volume
from spinemetry.imaging.tables import read_table
from spinemetry.imaging.volume import ScanInfo, Volume
from spinemetry.intervals import share
from spinemetry.localisation.annotations import read_annotation
from spinemetry.localisation.outline import body_centre
from spinemetry.training.ct.dataset import OWN_ANNOTATIONS, Scan, annotation_of, find_scans
from spinemetry.training.ct.follow_ups import FollowUp, follow_ups
from spinemetry.training.ct.pictures import Grades, all_grades, grades_of

LEAST_IN_COMMON = 3
"""Pairs with fewer measured vertebrae in common are mostly refused, and are counted apart."""


@dataclass(frozen=True, eq=False)
class Pair:
    kind: str
    earlier: Screening
    later: Screening
    partners: dict[int, int]
    """For each later vertebra, the earlier one that it truly is."""
    lowered: int | None = None

    def measured(self) -> list[int]:
        """The earlier vertebrae that both scans measured."""
        was, now = self.earlier.vertebrae, self.later.vertebrae
        return [i for j, i in self.partners.items() if was[i].assessed and now[j].assessed]


@dataclass(frozen=True, eq=False)
class Study:
    scan: Scan
    first: Screening
    copies: list[Pair]


def copies_of(scan: Scan, ct: Volume, grades: Grades) -> Iterator[FollowUp]:
    truth, _ = annotation_of(scan, read_mask(scan.mask) if scan.mask else None)
    random = np.random.default_rng([1, zlib.crc32(scan.name.encode())])
    return follow_ups(ct, truth, grades_of(scan, grades), random)


def study_of(scan: Scan, ct: Volume, copies: Iterable[FollowUp], model: Path | None) -> Study:
    """The header is left out, so that contrast is told from the blood alone."""
    first, pairs = spinemetry.screen(replace(ct, info=ScanInfo()), model=model), []
    centres = _centres(first)
    normal = [i for i, vertebra in enumerate(first.vertebrae) if vertebra.finding == "normal"]
    for copy in copies if first.vertebrae else ():
        lowered = None if copy.lowered_lps is None else _nearest([copy.lowered_lps], centres).get(0)
        if copy.lowered_lps is None or lowered in normal:
            later = replace(spinemetry.screen(copy.ct, model=model), spine=None)
            partners = _nearest(copy.in_first_scan(_centres(later)), centres)
            pairs.append(Pair(copy.kind, first, later, partners, lowered))
    return Study(scan, first, pairs)


def _centres(screening: Screening) -> np.ndarray:
    return np.reshape([vertebra.centre_lps for vertebra in screening.vertebrae], (-1, 3))


def _nearest(points: Iterable[np.ndarray], centres: np.ndarray) -> dict[int, int]:
    """Within half a small vertebra, since the centre of one that is cut off is a rough one."""
    distances = [np.linalg.norm(centres - point, axis=1) for point in points]
    return {j: int(row.argmin()) for j, row in enumerate(distances) if row.min() < 12}


def repeats(studies: Sequence[Study]) -> Iterable[Pair]:
    """Real scans of one patient, both ways round. Their annotations say which vertebra is which."""

    def levels(study: Study) -> dict[int, str]:
        truth = read_annotation(study.scan.annotation)
        nearest = _nearest(_centres(study.first), body_centre(truth.outlines_lps))
        return {j: truth.levels[i] for j, i in nearest.items()}

    for a, b in permutations(studies, 2):
        if a.scan.subject == b.scan.subject:
            earlier = {level: i for i, level in levels(a).items()}
            partners = {j: earlier[level] for j, level in levels(b).items() if level in earlier}
            yield Pair("real repeat", a.first, b.first, partners)


def outlines_alone(screening: Screening) -> Screening:
    """As a mask's result, or one of format 1."""
    vertebrae = (replace(v, look=None, height_loss_range=None) for v in screening.vertebrae)
    return replace(screening, vertebrae=tuple(vertebrae))


def comparison_row(name: str, pairs: Sequence[Pair]) -> list[str]:
    """A refusal counts as a miss of its lowered body."""
    compared, wrong, changed, found, thresholds = [], 0, [], [], []
    for pair in pairs:
        changes = spinemetry.compare(pair.earlier, pair.later).changes
        matched = [c for c in changes if c.index is not None and c.earlier_index is not None]
        wrong += sum(pair.partners.get(c.index, c.earlier_index) != c.earlier_index for c in matched)
        wrong += sum(c.index not in pair.partners and c.change_mm is not None for c in matched)
        judged: list[Change] = [c for c in matched if c.change_mm is not None]
        changed += [c.status != "unchanged" for c in judged if c.earlier_index != pair.lowered]
        thresholds += [c.threshold_mm for c in judged]
        if len(pair.measured()) >= LEAST_IN_COMMON:
            compared.append(bool(changes))
            if pair.lowered is not None:
                found.append(any(c.status == "new" and c.earlier_index == pair.lowered for c in changes))
    return [
        name,
        share(compared),
        str(wrong),
        share(changed),
        share(found),
        f"{np.median(thresholds):.1f} mm",
    ]


def priors_figures(studies: Sequence[Study]) -> str:
    pairs = [*repeats(studies), *(pair for study in studies for pair in study.copies)]
    kinds = {kind: [p for p in pairs if p.kind == kind] for kind in dict.fromkeys(p.kind for p in pairs)}
    kinds["all without a lowered body"] = [p for p in pairs if p.lowered is None]
    kinds["all with one"] = [p for p in pairs if p.lowered is not None]
    kinds["all, by outlines alone"] = [
        replace(p, earlier=outlines_alone(p.earlier), later=outlines_alone(p.later)) for p in pairs
    ]
    heading = [
        "Later scan",
        "Compared",
        "Wrongly matched",
        "Called changed",
        "Lowered: new",
        "Median threshold",
    ]
    strangers = [(a.first, b.first) for a, b in combinations(studies, 2) if a.scan.subject != b.scan.subject]
    mistaken = [
        sum(bool(spinemetry.compare(view(a), view(b)).changes) for a, b in strangers)
        for view in (lambda screening: screening, outlines_alone)
    ]
    few = sum(len(pair.measured()) < LEAST_IN_COMMON for pair in pairs)
    return (
        f"{_table(heading, [comparison_row(*kind) for kind in kinds.items()])}\n\n"
        f"{few} of {len(pairs)} pairs have under {LEAST_IN_COMMON} measured vertebrae in common.\n"
        f"Of {len(strangers)} pairs of different patients, {mistaken[0]} were compared, "
        f"and {mistaken[1]} by outlines alone."
    )


def fitted_offsets(spines: Sequence[dict[str, float]]) -> dict[str, float]:
    """Least squares, with each spine's own mean taken out."""
    knots = [knot for knot in bone_density.ABOVE_L1_HU if knot != "L1"]
    rows = []
    for values in filter(None, spines):
        tents = [{level: float(level == knot) for level in bone_density.ABOVE_L1_HU} for knot in knots]
        own = np.array(
            [[*(bone_density.above_l1(level, t) for t in tents), hu] for level, hu in values.items()]
        )
        rows.append(own - own.mean(axis=0))
    table = np.concatenate(rows)
    fitted = dict(zip(knots, np.linalg.lstsq(table[:, :-1], table[:, -1])[0], strict=True))
    return {level: float(fitted.get(level, 0)) for level in bone_density.ABOVE_L1_HU}


def l1_rows(studies: Sequence[Study]) -> Iterable[list[str]]:
    """Each fold is predicted with offsets fitted to the others."""
    sound = [
        (
            s.scan.fold,
            {v.level: v.trabecular_hu for v in s.first.vertebrae if v.trabecular_hu and not v.marrow},
        )
        for s in studies
    ]
    offsets = {fold: fitted_offsets([own for other, own in sound if other != fold]) for fold, _ in sound}
    for first, last in (("T8", "T12"), ("T8", "T10"), ("T5", "T7"), ("T1", "T4"), ("L3", "L4")):
        levels, errors = LEVELS[LEVELS.index(first) : LEVELS.index(last) + 1], []
        for fold, values in sound:
            if "L1" in values and (seen := {level: values[level] for level in levels if level in values}):
                errors.append(
                    bone_density.l1_from(bone_density.nearest_l1(seen), offsets[fold]) - values["L1"]
                )
        error = f"{np.abs(errors).mean():.1f} HU, bias {np.mean(errors):+.1f} ({len(errors)} scans)"
        yield [f"L1 from {first}-{last}: mean error", error]
    every = fitted_offsets([values for _, values in sound])
    yield ["Offsets fitted to all", ", ".join(f"{level} {hu:.0f}" for level, hu in every.items())]


def bone_figures(studies: Sequence[Study]) -> str:
    labels = {r["scan"]: r["contrast"] == "yes" for r in read_table(OWN_ANNOTATIONS / "contrast.csv", "scan")}
    known = [(study, labels[study.scan.name]) for study in studies if study.scan.name in labels]
    copies = [(pair.later.scan.contrast, label) for study, label in known for pair in study.copies]
    rows = [
        ["Contrast told right", share(study.first.scan.contrast == label for study, label in known)],
        ["Contrast told wrong", share(study.first.scan.contrast == (not label) for study, label in known)],
        ["In the copies: right", share(told == label for told, label in copies)],
        ["In the copies: wrong", share(told == (not label) for told, label in copies)],
    ]
    for label, name in ((False, "without"), (True, "with")):
        blood = [s.first.bone and s.first.bone.aorta_hu for s, own in known if own == label]
        rows.append(
            [f"Aorta {name} contrast", f"{min(filter(None, blood)):.0f} to {max(filter(None, blood)):.0f} HU"]
        )
    for name, field in (("Near metal", "near_metal"), ("Dense or lucent", "marrow")):
        named = {s.scan.name: [v.level for v in s.first.vertebrae if getattr(v, field)] for s in studies}
        rows.append(
            [name, "; ".join(f"{scan} {' '.join(levels)}" for scan, levels in named.items() if levels)]
        )
    return _table(["", ""], [*rows, *l1_rows(studies)])


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="screen each scan by its fold's model in this evaluation")
    options = parser.parse_args()
    grades, studies = all_grades(options.data), []
    for scan in find_scans(options.data):
        if scan.ct and not scan.shows_no_spine:
            ct, model = read_volume(scan.ct), options.folds and options.folds / f"fold-{scan.fold}"
            studies.append(study_of(scan, ct, copies_of(scan, ct, grades), model))
    sys.stdout.write(f"{priors_figures(studies)}\n\n{bone_figures(studies)}\n")


if __name__ == "__main__":
    main()
