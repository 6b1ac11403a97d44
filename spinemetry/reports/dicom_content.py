"""Results as the measurement groups of a TID 1500 report."""

from typing import Any

import highdicom as hd
from pydicom.sr.coding import Code

from spinemetry.endplates.result import Curve, Measurement, Sagittal
from spinemetry.fractures.bone_result import Bone
from spinemetry.fractures.change import Change
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.reports import cobb_wording, wording
from spinemetry.reports.bone_wording import bone_details
from spinemetry.reports.comparison_wording import change_text
from spinemetry.reports.dicom_filing import Filing, SourceImage
from spinemetry.reports.summary import summary
from spinemetry.version import VERSION

SCHEME = "99SPINEMETRY"
"""Our own codes, for what the standard's schemes lack."""
Group = hd.sr.MeasurementsAndQualitativeEvaluations

_SPINE = Code("421060004", "SCT", "Spine")
_VERTEBRA = Code("51282000", "SCT", "Vertebra")
_THORACIC = """
    64864005 53733008 1626008 73071006 56401006 45296009 62487009 11068009 82687006 7610001 12989004 23215003
"""
_LUMBAR = "66794005 14293000 36470004 11994002 49668003"
_LEVELS = {
    f"{region}{number}": Code(value, "SCT", f"{region}{number} vertebra")
    for region, values in (("T", _THORACIC), ("L", _LUMBAR))
    for number, value in enumerate(values.split(), start=1)
}
_WALLS = {
    "anterior": Code("255549009", "SCT", "Anterior"),
    "middle": Code("C25569", "NCIt", "Middle"),
    "posterior": Code("255551008", "SCT", "Posterior"),
}
_SEVERITIES = {
    1: Code("255604002", "SCT", "Mild"),
    2: Code("6736007", "SCT", "Moderate"),
    3: Code("24484000", "SCT", "Severe"),
}
_HEIGHT = Code("121207", "DCM", "Height")
_ATTENUATION = Code("112031", "DCM", "Attenuation Coefficient")
_VOLUME = Code("118565006", "SCT", "Volume")
_SEVERITY = Code("246112005", "SCT", "Severity")
_FRACTURE = Code("42942008", "SCT", "Compression fracture of vertebral column")
_COBB_ANGLE = Code("285285000", "SCT", "Cobb angle")
_COMMENT = Code("121106", "DCM", "Comment")
_MM, _PERCENT, _DEGREE = Code("mm", "UCUM", "mm"), Code("%", "UCUM", "Percent"), Code("deg", "UCUM", "degree")
_HU = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
_ML = Code("ml", "UCUM", "milliliter")
_PLAIN_SIGNS = str.maketrans(
    {"\N{DEGREE SIGN}": " degrees", "\N{EN DASH}": "-", "\N{MINUS SIGN}": "-", "\N{PLUS-MINUS SIGN}": "+/-"}
)
"""A report has its source's character set, which may lack them."""


def _own(words: str) -> Code:
    """In our own scheme, a code is its meaning in capitals."""
    return Code(words.upper().replace(" ", "_"), SCHEME, words[0].upper() + words[1:].replace("_", " "))


def _evaluation(name: str, value: str) -> hd.sr.QualitativeEvaluation:
    return hd.sr.QualitativeEvaluation(_own(name), _own(value))


def _number(name: Code, value: float, unit: Code, **more: Any) -> hd.sr.Measurement:
    return hd.sr.Measurement(name, round(float(value), 0 if unit == _HU else 1), unit, **more)


def _group(
    name: str, key: str, site: Code, image: SourceImage | None, comment: str | None, **content: Any
) -> Group:
    """`key` is its tracking UID."""
    frames = [image.frame] if image and image.frame else None
    source = image and hd.sr.SourceImageForMeasurementGroup(image.class_uid, image.instance_uid, frames)
    group = Group(
        hd.sr.TrackingIdentifier(key, name),
        algorithm_id=hd.sr.AlgorithmIdentification("Spinemetry", VERSION),
        finding_sites=[hd.sr.FindingSite(site)],
        source_images=[source] if source else None,
        **content,
    )
    if comment:
        text = comment.translate(_PLAIN_SIGNS)
        group[0].ContentSequence.append(hd.sr.TextContentItem(_COMMENT, text, "CONTAINS"))
    return group


def _of_spine(name: str, filing: Filing, comment: str | None, **content: Any) -> Group:
    return _group(name, filing.tracking_uid(name), _SPINE, filing.image, comment, **content)


def _overall(result: Screening | Measurement, text: str, filing: Filing, verified: bool) -> Group:
    evaluations = [_evaluation("verdict", result.verdict)]
    if isinstance(result, Measurement) and result.endplates:
        evaluations.append(_evaluation("view", result.view))
    if not verified:
        comment = f"Unverified output of research software, not for diagnosis. {text}"
    else:
        comment = f"Verified by a reader. The measurements are those of research software. {text}"
        evaluations.append(
            _evaluation("decision", "dismissed" if result.status == "dismissed" else "confirmed")
        )
    return _of_spine("Spine", filing, comment, qualitative_evaluations=evaluations)


def screening_groups(screening: Screening, filing: Filing, verified: bool) -> list[Group]:
    """The verdict, then each vertebra, then the bone's density."""
    groups = [_overall(screening, summary(screening), filing, verified)]
    for index, (label, vertebra) in enumerate(
        zip(wording.labels(screening), screening.vertebrae, strict=True)
    ):
        change = screening.comparison.of(index) if screening.comparison else None
        groups.append(_vertebra(label, vertebra, change, filing))
    if screening.bone:
        groups.append(_bone(screening.bone, bone_details(screening), filing))
    return groups


def _vertebra(label: str, vertebra: Vertebra, change: Change | None, filing: Filing) -> Group:
    site = _LEVELS.get(label, _VERTEBRA)  # a level in doubt is labelled "L1?", and gets no code
    comments = [] if vertebra.assessed or vertebra.reader else [f"Not assessed: {vertebra.reason}"]
    comments += [f"Signs: {', '.join(vertebra.signs)}"] * bool(vertebra.signs)
    comments += [change_text(change)] if change else []
    words = {
        "genant grade": None if vertebra.grade is None else f"grade {vertebra.grade}",
        "shape": vertebra.shape if vertebra.grade else None,
        "finding": vertebra.finding,
        "marrow": vertebra.marrow and vertebra.marrow.kind,
        "change": change and change.status,
    }
    evaluations = [_evaluation(name, value) for name, value in words.items() if value]
    if vertebra.grade and vertebra.finding != "normal":
        evaluations.append(hd.sr.QualitativeEvaluation(_SEVERITY, _SEVERITIES[vertebra.grade]))
    is_fracture = vertebra.confirmed or (vertebra.finding == "fracture" and (vertebra.grade or 0) >= 2)
    key = filing.tracking_uid(vertebra)
    return _group(
        label,
        key,
        site,
        filing.slices.get(key),
        " ".join(map(wording.sentence, filter(None, comments))),
        finding_type=_FRACTURE if is_fracture else None,
        measurements=_measurements(vertebra, site),
        qualitative_evaluations=evaluations,
    )


def _measurements(vertebra: Vertebra, site: Code) -> list[hd.sr.Measurement]:
    if not vertebra.heights_mm:
        return []
    measurements = [
        _number(
            _HEIGHT,
            getattr(vertebra.heights_mm, wall),
            _MM,
            finding_sites=[hd.sr.FindingSite(site, topographical_modifier=code)],
        )
        for wall, code in _WALLS.items()
    ]
    others = (
        (_own("height loss"), 100 * (vertebra.height_loss or 0), _PERCENT),
        (_ATTENUATION, vertebra.trabecular_hu, _HU),
        (_VOLUME, vertebra.volume_ml, _ML),
    )
    return measurements + [_number(name, value, unit) for name, value, unit in others if value is not None]


def _bone(bone: Bone, comment: str | None, filing: Filing) -> Group:
    values = {_ATTENUATION: bone.measured_hu, _own("L1 at 120 kV"): bone.corrected_hu}
    measurements = [_number(name, hu, _HU) for name, hu in values.items() if hu is not None]
    evaluations = [_evaluation("bone density", bone.category)] if bone.category else []
    return _of_spine("Bone", filing, comment, measurements=measurements, qualitative_evaluations=evaluations)


def cobb_groups(measurement: Measurement, filing: Filing, verified: bool) -> list[Group]:
    """The verdict, then each curve, largest first, or the profile of a lateral film."""
    sentences = [cobb_wording.sentence(measurement), measurement.reason if measurement.endplates else None]
    sentences += [cobb_wording.change_sentence(measurement.comparison)] if measurement.comparison else []
    groups = [_overall(measurement, " ".join(filter(None, sentences)), filing, verified)]
    groups += [_curve(number, curve, filing) for number, curve in enumerate(measurement.curves, start=1)]
    if measurement.sagittal:
        groups += _profile(measurement.sagittal, filing)
    if coronal := measurement.coronal:
        values = (("T1 tilt", coronal.t1_tilt_deg, _DEGREE), ("Coronal balance", coronal.balance_mm, _MM))
        comment = "Positive toward the image's right."
        groups += [
            _single(name, value, unit, filing, comment) for name, value, unit in values if value is not None
        ]
    return groups


def _curve(number: int, curve: Curve, filing: Filing) -> Group:
    words = {
        "endplate check": "accepted" if curve.accepted else "rejected",
        "convex side": curve.convex_side,
        "region": curve.region,
    }
    evaluations = [_evaluation(name, value) for name, value in words.items() if value]
    levels = {"Upper end": curve.upper_level, "Apex": curve.apex_level, "Lower end": curve.lower_level}
    evaluations += [
        hd.sr.QualitativeEvaluation(_own(name), _LEVELS[level])
        for name, level in levels.items()
        if level in _LEVELS
    ]
    return _of_spine(
        f"Curve {number}",
        filing,
        wording.sentence(cobb_wording.curve_phrase(curve)),
        measurements=[_number(_COBB_ANGLE, curve.cobb_deg, _DEGREE)],
        qualitative_evaluations=evaluations,
    )


def _profile(sagittal: Sagittal, filing: Filing) -> list[Group]:
    groups = []
    for key, words in cobb_wording.SAGITTAL_NAMES.items():
        if (value := getattr(sagittal, key)) is not None:
            name, unit = words.split(" (")[0].capitalize(), _MM if key.endswith("_mm") else _DEGREE
            check = _evaluation("endplate check", "rejected" if key in sagittal.doubtful else "accepted")
            groups.append(
                _single(name, value, unit, filing, wording.sentence(words), qualitative_evaluations=[check])
            )
    return groups


def _single(name: str, value: float, unit: Code, filing: Filing, comment: str, **content: Any) -> Group:
    """A group with one measurement, of the same name."""
    measurement = _number(_own(name), value, unit)
    return _of_spine(name, filing, comment, measurements=[measurement], **content)
