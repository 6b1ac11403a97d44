"""A skimmed header gives what pydicom gives."""

import io
from pathlib import Path

import pydicom.data
import pytest
from dicom_files import a_study, axial, filled, ramp, slices, write
from pydicom import Dataset, uid

from spinemetry.imaging.dicom import frames as frames_module
from spinemetry.imaging.dicom.frames import read_frames
from spinemetry.imaging.dicom.headers import (
    FIRST_PIXEL_TAG,
    identity_of,
    read_header,
    tags_of,
    without_warnings,
)
from spinemetry.imaging.dicom.skimming import skim
from spinemetry.progress import silent

CLEAN = filled(axial([depth * 1.237 for depth in range(-4, 9)]), ramp)


def a_series(folder, syntax=uid.ExplicitVRLittleEndian):
    """Its headers differ in length, and hide another position and patient in open-ended sequences."""
    series = slices(CLEAN, a_study())
    for number, dataset in enumerate(series):
        decoy = Dataset()
        decoy.update({"PatientID": "other", "ImagePositionPatient": [9, 9, number]})
        decoy.ReferencedImageSequence = [Dataset()]
        dataset.ReferencedImageSequence = [decoy]
        for holder in (decoy, dataset):
            holder["ReferencedImageSequence"].is_undefined_length = True
        decoy.is_undefined_length_sequence_item = number % 2 == 0
        dataset.update({"AcquisitionTime": f"1015{number:02}.5", "ImageComments": "x" * 3 * number})
        dataset.file_meta.TransferSyntaxUID = syntax
    series[5].RescaleSlope, series[7].PatientID = 2, "P2"
    del series[9].ImagePositionPatient
    return sorted(write(folder, series).iterdir())


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_files_read_together_give_what_each_gives_alone(tmp_path, syntax):
    files, known = a_series(tmp_path, syntax), {}
    together, damaged = read_frames(files, silent)
    assert not damaged
    assert [vars(frame) for frame in together] == [vars(read_frames([file], silent)[0][0]) for file in files]
    assert [identity_of(file, known) for file in files] == [identity_of(file) for file in files]


def test_only_one_file_of_each_kind_is_parsed(tmp_path, monkeypatch):
    files, parsed = a_series(tmp_path), []
    monkeypatch.setattr(
        frames_module, "read_header", lambda s, only: parsed.append(s.name) or read_header(s, only=only)
    )
    read_frames(files, silent)
    assert parsed == [str(files[number]) for number in (0, 5, 7, 9)]


def test_a_file_cut_anywhere_in_its_header_is_damaged_beside_whole_ones(tmp_path):
    first, second, *_ = a_series(tmp_path)
    content = second.read_bytes()
    for length in range(140, content.index(b"\xe0\x7f\x10\0") + 4, 7):
        second.write_bytes(content[:length])
        assert read_frames([first, second], silent)[1] == [second]


def test_skimming_stops_where_pydicom_does_in_its_own_test_files():
    own, skimmed = tags_of("SOPInstanceUID"), 0
    for path in sorted((Path(pydicom.data.__file__).parent / "test_files").glob("*.dcm")):
        stream = io.BytesIO(path.read_bytes())
        if (found := skim(stream, frozenset(own), own, FIRST_PIXEL_TAG)) is not None:
            with without_warnings():
                instance = read_header(stream).get("SOPInstanceUID", "")
            assert found.end == stream.tell(), path.name
            assert found.own.get("SOPInstanceUID", b"").strip(b"\0 ").decode() == instance, path.name
            skimmed += 1
    assert skimmed > 30
