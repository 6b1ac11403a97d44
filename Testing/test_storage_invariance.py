"""One simulated spine, stored in many ways, gives the same heights or a reason."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from dicom_files import X, Y, Z, enhanced, filled, grid, slices, write
from scipy.spatial.transform import Rotation

import spinemetry
from spinemetry.simulation.ct import synthetic_ct

LEVELS = ("T11", "T12", "L1", "L2", "L3")


@cache
def phantom():
    return synthetic_ct(LEVELS, {"L1": ("wedge", 0.4)}, (1.2, 1.2, 1))


@cache
def clean():
    return spinemetry.screen(phantom().ct)


def resliced(through=Z, down=Y, across=X, steps=(1.5,), tilt_deg=0):
    """The phantom on another grid that covers it."""
    low, high = phantom().ct.bounds()
    depths = np.cumsum(np.resize(steps, 1000))
    depths = depths[depths < (high - low) @ np.abs(through) + 5 * tilt_deg]
    rows, columns = ((high - low) @ np.abs(axis) / 1.2 for axis in (down, across))
    down = Rotation.from_euler("x", tilt_deg, degrees=True).apply(down)
    first = (low + high) / 2 - 0.6 * (rows * down + columns * across) - depths[-1] / 2 * through
    scan = grid(first + depths[:, None] * through, 1.2 * down, 1.2 * across, (int(rows), int(columns)))
    return filled(scan, phantom().ct.sample)


def without(scan, low, high):
    return [d for d in slices(scan) if not low < d.ImagePositionPatient[2] < high]


STORAGES = {
    "gantry tilt": lambda: slices(resliced(tilt_deg=20)),
    "step changes": lambda: slices(resliced(steps=[1] * 70 + [3] * 100)),
    "sagittal": lambda: slices(resliced(X, -Z, Y, steps=[2])),
    "coronal": lambda: slices(resliced(Y, -Z, X, steps=[2])),
    "stored prone": lambda: slices(resliced(Z, -Y, -X), PatientPosition="HFP"),
    "stored on the side": lambda: slices(resliced(-Z, X, Y), PatientPosition="FFDL"),
    "slices missing": lambda: [dataset for i, dataset in enumerate(slices(phantom().ct)) if i % 9],
    "enhanced": lambda: [enhanced(slices(phantom().ct)[::-1])],
}


def nearest(screening, centre):
    vertebra = min(screening.vertebrae, key=lambda vertebra: np.linalg.norm(vertebra.centre_lps - centre))
    return vertebra if np.linalg.norm(vertebra.centre_lps - centre) < 10 else None


def heights(screening):
    return np.array(
        [list(vars(nearest(screening, c).heights_mm).values()) for c in phantom().centres_lps.values()]
    )


@pytest.mark.parametrize("storage", STORAGES)
def test_heights_stay_within_0_7_mm_of_the_clean_scans(tmp_path, storage):
    screening = spinemetry.screen(write(tmp_path, STORAGES[storage]()))
    assert screening.verdict == clean().verdict == "suspected_fracture"
    assert np.abs(heights(screening) - heights(clean())).mean() < 0.7


def test_a_vertebra_over_a_large_gap_is_not_assessed_and_the_files_are_named(tmp_path):
    centre = phantom().centres_lps["L1"]
    screening = spinemetry.screen(write(tmp_path, without(phantom().ct, centre[2] - 2, centre[2] + 14)))
    assert screening.verdict != "no_fracture_found"
    assert not (vertebra := nearest(screening, centre)) or not vertebra.assessed
    assert ".dcm" in " ".join(screening.scan.notes)


@pytest.mark.parametrize(
    "turn", [(-1, -1, 1), (1, -1, 1), (1, 1, -1)], ids=["prone", "mirrored", "upside down"]
)
def test_a_header_that_turns_the_patient_round_never_hides_the_fracture(turn):
    ct = phantom().ct
    scan = replace(
        ct, origins=ct.origins * turn, row_step=ct.row_step * turn, column_step=ct.column_step * turn
    )
    assert spinemetry.screen(scan).verdict != "no_fracture_found"


def with_voxels(change):
    return replace(phantom().ct, voxels=change(phantom().ct.voxels).astype(np.int16))


UNFIT = {
    "MRI": lambda: slices(phantom().ct, Modality="MR"),
    "windowed": lambda: slices(with_voxels(lambda hu: np.clip((hu + 450) / 6, 0, 255)), RescaleIntercept=0),
    "no spine": lambda: slices(with_voxels(lambda hu: np.minimum(hu, 40))),
    "thick slices": lambda: slices(resliced(steps=[7.5])),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_what_is_unfit_is_not_assessed_with_a_reason(tmp_path, kind):
    screening = spinemetry.screen(write(tmp_path, UNFIT[kind]()))
    assert screening.verdict == "not_assessed" and screening.reason


def test_a_vertebra_with_cement_is_not_assessed():
    centre = phantom().centres_lps["L2"]
    scan = filled(
        phantom().ct,
        lambda p: np.where(np.linalg.norm(p - centre, axis=1) < 9, 2500, phantom().ct.voxels.ravel()),
    )
    screening = spinemetry.screen(scan)
    assert not (vertebra := nearest(screening, centre)) or not vertebra.assessed
    assert screening.verdict == "suspected_fracture"
