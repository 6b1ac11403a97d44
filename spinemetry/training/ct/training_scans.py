"""Everything that the models learn from one scan."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from spinemetry.errors import InputError
from spinemetry.imaging.masks import read_mask
from spinemetry.imaging.reading import read_volume
from spinemetry.imaging.volume import Volume
from spinemetry.localisation.annotations import Annotation
from spinemetry.progress import Progress
from spinemetry.simulation.ct import SPINE, synthetic_ct
from spinemetry.training.ct.coronal_views import CoronalView, coronal_view
from spinemetry.training.ct.dataset import Scan, annotation_of
from spinemetry.training.ct.pictures import Grades, grades_of, is_picture
from spinemetry.training.ct.views import (
    AxialView,
    NamingView,
    SlabView,
    axial_view,
    decoy_view,
    naming_view,
    slab_view,
)

SLABS_IN_ALL, MOST_SLABS = 400, 6
"""A small data set is cut along several midplanes a scan, and a large one along one."""


@dataclass(frozen=True, eq=False)
class TrainingScan:
    """A lone mask gives only simulated slabs, a sagittal picture only its own, and a limb only decoys."""

    scan: Scan
    annotation: Annotation | None
    slabs: list[SlabView] = field(default_factory=list)
    decoys: list[SlabView] = field(default_factory=list)
    axial: AxialView | None = None
    coronal: CoronalView | None = None
    namings: list[NamingView] = field(default_factory=list)

    @property
    def is_real(self) -> bool:
        return self.scan.mask_by != "simulation"


def gather(
    scans: Sequence[Scan], grades: Grades, seed: int, progress: Progress, skipped: Callable[[str], None]
) -> list[TrainingScan]:
    """Read each trainable scan once. One that can't be used is reported and left out."""
    trainable, training = [scan for scan in scans if scan.trainable], []
    volumes = sum(not is_picture(scan) for scan in trainable)
    slabs = int(np.clip(SLABS_IN_ALL // max(volumes, 1), 1, MOST_SLABS))
    for i, scan in enumerate(trainable):
        progress("Reading the scans", i / len(trainable))
        random = np.random.default_rng([seed, zlib.crc32(scan.name.encode())])
        try:
            training.append(training_scan(scan, grades_of(scan, grades), slabs, random))
        except InputError as error:
            skipped(str(error))
    return training + phantoms(seed) if training else []


def training_scan(
    scan: Scan, grades: Mapping[str, int], slabs: int, random: np.random.Generator
) -> TrainingScan:
    mask = read_mask(scan.mask) if scan.mask else None
    annotation = None if scan.shows_no_spine else annotation_of(scan, mask)[0]
    if scan.ct is None:
        if mask is None or annotation is None:
            raise InputError(f"{scan.name}: has neither a CT nor a mask")
        return TrainingScan(
            scan, annotation, [slab_view(mask, annotation, random, grades, from_mask=True) for _ in range(3)]
        )
    ct = read_volume(scan.ct)
    if annotation and ct.is_sagittal_sliver:
        return TrainingScan(scan, annotation, [slab_view(ct, annotation, grades=grades)] * 3)
    return _views_of(scan, ct, annotation, grades, slabs, random)


def phantoms(seed: int) -> list[TrainingScan]:
    """Two phantoms. Few real scans show the whole spine with its ribs and pelvis, and these do."""
    training = []
    for i, levels in enumerate((SPINE, SPINE[7:]), start=1):
        phantom = synthetic_ct(levels, {}, seed=1000 * i + seed)
        scan = Scan(f"phantom-{i}", "phantom", -1, None, None, mask_by="simulation")
        annotation, _ = annotation_of(scan, phantom.mask)
        training.append(_views_of(scan, phantom.ct, annotation, {}, 2, np.random.default_rng([seed, i])))
    return training


def _views_of(
    scan: Scan,
    ct: Volume,
    annotation: Annotation | None,
    grades: Mapping[str, int],
    slabs: int,
    random: np.random.Generator,
) -> TrainingScan:
    return TrainingScan(
        scan,
        annotation,
        [slab_view(ct, annotation, random, grades) for _ in range(slabs)] if annotation else [],
        [decoy_view(ct, annotation, random)],
        axial_view(ct, annotation),
        coronal_view(ct, annotation),
        [naming_view(ct, annotation, random) for _ in range(slabs)]
        if annotation and annotation.levels_certain
        else [],
    )
