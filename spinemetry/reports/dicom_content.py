"""Results as the measurement groups of a TID 1500 report."""

from collections.abc import Sequence

import highdicom as hd
from pydicom.sr.coding import Code

from spinemetry.endplates.result import Measurement
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.reports import wording
from spinemetry.version import VERSION

SCHEME = "99SPINEMETRY"
"""Our own codes, for what the standard's schemes lack."""
Group = hd.sr.MeasurementsAndQualitativeEvaluations
Images = Sequence[hd.sr.SourceImageForMeasurementGroup]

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
_SEVERITY = Code("246112005", "SCT", "Severity")
_FRACTURE = Code("42942008", "SCT", "Compression fracture of vertebral column")
_COBB_ANGLE = Code("285285000", "SCT", "Cobb angle")
_COMMENT = Code("121106", "DCM", "Comment")
_MM, _PERCENT, _DEGREE = Code("mm", "UCUM", "mm"), Code("%", "UCUM", "Percent"), Code("deg", "UCUM", "degree")
_HU = Code("[hnsf'U]", "UCUM", "Hounsfield unit")


def _own(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


def _evaluation(name: str, value: str) -> hd.sr.QualitativeEvaluation:
    """In our own scheme, where a code is its meaning in capitals."""
    name_code, value_code = (
        _own(w.upper().replace(" ", "_"), w.replace("_", " ").capitalize()) for w in (name, value)
    )
    return hd.sr.QualitativeEvaluation(name_code, value_code)


def _group(name: str, site: Code, images: Images, comment: str | None = None, **content: object) -> Group:
    group = Group(
        hd.sr.TrackingIdentifier(hd.UID(), name),
        algorithm_id=hd.sr.AlgorithmIdentification("Spinemetry", VERSION),
        finding_sites=[hd.sr.FindingSite(site)],
        source_images=images,
        **content,  # type: ignore[arg-type]
    )
    if comment:
        group[0].ContentSequence.append(hd.sr.TextContentItem(_COMMENT, comment, "CONTAINS"))
    return group


def _overall(verdict: str, text: str, images: Images) -> Group:
    comment = f"Unverified output of research software, not for diagnosis. {text}"
    return _group("Spine", _SPINE, images, comment, qualitative_evaluations=[_evaluation("verdict", verdict)])


def screening_groups(screening: Screening, images: Sequence[Images]) -> list[Group]:
    """The verdict, then each vertebra. `images` has the source slices of each of these groups."""
    own = zip(wording.labels(screening), screening.vertebrae, images[1:], strict=True)
    return [
        _overall(screening.verdict, wording.summary(screening), images[0]),
        *(_vertebra(*each) for each in own),
    ]


def _vertebra(label: str, vertebra: Vertebra, images: Images) -> Group:
    site = _LEVELS.get(label, _VERTEBRA)  # a level in doubt is labelled "L1?", and gets no code
    if not vertebra.assessed:
        return _group(label, site, images, f"Not assessed: {vertebra.reason}")
    measurements = [
        hd.sr.Measurement(
            _HEIGHT,
            round(float(getattr(vertebra.heights_mm, wall)), 1),
            _MM,
            finding_sites=[hd.sr.FindingSite(site, topographical_modifier=code)],
        )
        for wall, code in _WALLS.items()
    ]
    loss = round(100 * float(vertebra.height_loss or 0), 1)
    measurements.append(hd.sr.Measurement(_own("HEIGHT_LOSS", "Height loss"), loss, _PERCENT))
    if vertebra.trabecular_hu is not None:
        measurements.append(hd.sr.Measurement(_ATTENUATION, round(vertebra.trabecular_hu), _HU))
    evaluations = [_evaluation("genant grade", f"grade {vertebra.grade}")]
    if vertebra.grade:
        evaluations.append(hd.sr.QualitativeEvaluation(_SEVERITY, _SEVERITIES[vertebra.grade]))
    if vertebra.grade and vertebra.shape:
        evaluations.append(_evaluation("shape", vertebra.shape))
    finding = _FRACTURE if (vertebra.grade or 0) >= 2 else None
    return _group(
        label,
        site,
        images,
        finding_type=finding,
        measurements=measurements,
        qualitative_evaluations=evaluations,
    )


def cobb_groups(measurement: Measurement, images: Images) -> list[Group]:
    """The verdict, then each curve, largest first."""
    groups = [_overall(measurement.verdict, measurement.reason or "", images)]
    for number, curve in enumerate(measurement.curves, start=1):
        comment = (
            f"Convex to the {curve.convex_side}, from vertebra {curve.upper_vertebra} to "
            f"{curve.lower_vertebra} counted from 0 at the top."
        )
        angle = hd.sr.Measurement(_COBB_ANGLE, round(float(curve.cobb_deg), 1), _DEGREE)
        check = _evaluation("endplate check", "accepted" if curve.accepted else "rejected")
        groups.append(
            _group(
                f"Curve {number}",
                _SPINE,
                images,
                comment,
                measurements=[angle],
                qualitative_evaluations=[check],
            )
        )
    return groups
