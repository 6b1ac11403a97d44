"""The bodies as a DICOM Segmentation, which lies on its source and names each slice."""

import io
import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from dicom_files import axial, enhanced, filled, ramp, slices, write

from spinemetry.imaging.dicom.study import dicom_study
from spinemetry.imaging.dicom.volume import read_stack
from spinemetry.imaging.levels import LABELS
from spinemetry.progress import silent
from spinemetry.reports.dicom_filing import filing_of_series
from spinemetry.reports.dicom_segmentation import bodies_as_dicom


def segmented(folder, datasets, levels=("L1", "T13")):
    study = dicom_study(sorted(write(folder, datasets).iterdir()), folder, silent)
    scan = read_stack(study, study.best)
    voxels = np.zeros(scan.volume.voxels.shape, np.uint8)
    for place, level in enumerate(levels):
        voxels[2 + 6 * place : 9 + 6 * place, 3 + 6 * place : 9 + 6 * place, 5 : 12 + place] = LABELS[level]
    labels = replace(scan.volume, voxels=voxels)
    return labels, bodies_as_dicom(labels, scan.frames, filing_of_series(scan.volume, scan.frames, []))


@pytest.mark.parametrize(("multi_frame", "shape"), [(False, (24, 28)), (True, (24, 28)), (False, (23, 27))])
def test_each_frame_lies_on_its_source_with_its_body(tmp_path, multi_frame, shape):
    sources = slices(filled(axial(shape=shape), ramp))
    stored = [enhanced(sources)] if multi_frame else sources
    labels, content = segmented(tmp_path, stored, ("L1", "T13", "L2"))
    segmentation = hd.seg.segread(io.BytesIO(content))
    levels = [segment.SegmentLabel.split()[0] for segment in segmentation.SegmentSequence]
    assert (levels, segmentation.NumberOfFrames) == (["T13", "L1", "L2"], 20)
    for keyword in ("PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert segmentation[keyword].value == sources[0][keyword].value
    for groups, pixels in zip(
        segmentation.PerFrameFunctionalGroupsSequence, segmentation.pixel_array, strict=True
    ):
        place = round(groups.PlanePositionSequence[0].ImagePositionPatient[2] / 2)
        level = levels[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        assert (pixels == (labels.voxels[place] == LABELS[level])).all()
        [source] = groups.DerivationImageSequence[0].SourceImageSequence
        assert source.ReferencedSOPInstanceUID == stored[0 if multi_frame else place].SOPInstanceUID
        assert source.get("ReferencedFrameNumber") == (place + 1 if multi_frame else None)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_it_is_valid_even_without_a_frame_of_reference(tmp_path):
    _, content = segmented(tmp_path, slices(filled(axial(shape=(23, 27)), ramp), FrameOfReferenceUID=None))
    (tmp_path / "bodies.dcm").write_bytes(content)
    said = subprocess.run(["dciodvfy", tmp_path / "bodies.dcm"], capture_output=True, check=False).stderr
    assert b"Segmentation" in said
    assert [line for line in said.splitlines() if line.startswith(b"Error")] == []


def test_there_is_none_without_a_body(tmp_path):
    assert segmented(tmp_path, slices(filled(axial(), ramp)), levels=())[1] is None
