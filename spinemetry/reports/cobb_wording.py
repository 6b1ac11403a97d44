"""What is said of a measured film, in the words of a clinic's letter."""

from spinemetry.cases.progression import CurveChange, FilmComparison
from spinemetry.endplates.angles import SCOLIOSIS_DEG, is_scoliosis
from spinemetry.endplates.doubts import out_of_view
from spinemetry.endplates.result import Curve, Measurement, Sagittal

DEGREES = "\N{DEGREE SIGN}"
SAGITTAL_NAMES = {
    "kyphosis_deg": "kyphosis (T4 to T12)",
    "lordosis_deg": "lordosis (L1 to S1)",
    "sacral_slope_deg": "sacral slope",
    "sva_mm": "sagittal vertical axis",
}
POSITIONS = {"in brace": "in a brace"}


def headline(result: Measurement) -> str:
    """A few words for a banner or a row of the worklist."""
    if not result.endplates:
        return "Not assessed"
    if result.sagittal:
        values = _sagittal_values(result.sagittal).items()
        words = "Lateral film" + ": " * bool(values)
        words += ", ".join(f"{name.split(' (')[0]} {value}" for name, value in values)
    elif result.curves:
        curve = result.curves[0]
        words = f"Cobb angle {_degrees(curve.cobb_deg)}, {curve_name(curve)}, {_span(curve)}"
    else:
        return "No Cobb angle"
    return words + ": check the lines" * (result.verdict == "review")


def sentence(result: Measurement) -> str:
    """The result in one sentence that is safe to paste alone, and one more for each lesser curve."""
    if not result.endplates:
        return f"Not assessed: {_lower(result.reason or 'no spine was found.')}"
    parts = [_profile(result.sagittal) if result.sagittal else _curves(result)]
    parts += [f"{name if name.startswith('T1') else name.lower()} {text}" for name, text in _balance(result)]
    if result.position not in (None, "standing"):
        parts.append(f"taken {POSITIONS.get(result.position, result.position)}")
    if missing := out_of_view(result):
        parts.append(f"{missing} not measured")
    if _uncertain_levels(result):
        parts.append("levels uncertain")
    if result.verdict == "review":
        parts.append("provisional until the lines are checked")
    lesser = [f"There is also a {curve_phrase(curve)}" for curve in result.curves[1:]]
    return ". ".join([_upper("; ".join(parts)), *lesser]) + "."


def curve_name(curve: Curve) -> str:
    """As in "right thoracic", or "thoracic, convex to the image's left" without the patient's side."""
    if curve.region and not curve.convex_side.startswith("image"):
        return f"{curve.convex_side} {curve.region}"
    return ", ".join(filter(None, [curve.region, _convexity(curve)]))


def curve_phrase(curve: Curve) -> str:
    """As in "right thoracic curve of 48° (range 43° to 53°) from T5 to T12, apex T8"."""
    named = curve.region and not curve.convex_side.startswith("image")
    kind = curve_name(curve) if named else curve.region
    words = " ".join(filter(None, [kind, "curve of", _angle(curve), "from", _span(curve)]))
    if curve.apex_vertebra is not None:
        words += f", apex {curve.apex_level or curve.apex_vertebra}"
    return words if named else f"{words}, {_convexity(curve)}"


def facts(result: Measurement) -> dict[str, str]:
    """What was measured besides the curves, under labels."""
    found = {"View": result.view, "Position": result.position} if result.endplates else {}
    if result.levels_in_view:
        found["Levels"] = " to ".join(result.levels_in_view) + ", uncertain" * _uncertain_levels(result)
    if result.sagittal:
        found |= {_upper(name): value for name, value in _sagittal_values(result.sagittal).items()}
    return {label: text for label, text in (found | dict(_balance(result))).items() if text}


def remarks(result: Measurement) -> list[str]:
    """How to read the result. What sends it to review is in its `reason`."""
    said = []
    if result.curves and not result.patient_side_on_right:
        said.append(
            "Left and right are the image's, since neither the header nor a reader gave the patient's."
        )
    if result.view == "frontal" and _uncertain_levels(result):
        said.append("The levels are uncertain. Name one vertebra, and the others follow.")
    if result.endplates and result.position not in (None, "standing"):
        position = POSITIONS.get(result.position, result.position)
        said.append(f"The header says that the film was taken {position}: its angles aren't standing ones.")
    if result.pixel_mm and result.endplates:
        said.append("Lengths use the header's pixel size, which need not allow for magnification.")
    if result.sagittal:
        said.append("Wedges describe shape. The film was not assessed for fractures.")
    return said


def change_sentence(comparison: FilmComparison) -> str:
    since = f"the film of {comparison.earlier_date}" if comparison.earlier_date else "the earlier film"
    if comparison.reason:
        return f"Not compared with {since}: {_lower(comparison.reason)}"
    return f"Since {since}: {'; '.join(map(change_phrase, comparison.changes))}."


def change_phrase(change: CurveChange) -> str:
    if change.status == "not_comparable" or change.earlier_deg is None or change.later_deg is None:
        return f"{change.name} can't be compared, as {change.reason}"
    values = f"{_degrees(change.earlier_deg)} to {_degrees(change.later_deg)}"
    return {
        "new": f"{change.name} is a new curve, from {values}",
        "worse": f"{change.name} has increased from {values}",
        "better": f"{change.name} has decreased from {values}",
        "unchanged": f"{change.name} is unchanged within the measurement's error ({values})",
    }[change.status]


def _curves(result: Measurement) -> str:
    """Scoliosis is named only where the angle's whole range lies above the threshold."""
    if not result.curves:
        return "no Cobb angle could be measured"
    largest, phrase = result.curves[0], curve_phrase(result.curves[0])
    if is_scoliosis(largest):
        return f"scoliosis with a {phrase}"
    if round(largest.cobb_deg) >= SCOLIOSIS_DEG:
        return f"borderline angle, within the measurement's error of {_degrees(SCOLIOSIS_DEG)}: a {phrase}"
    if result.verdict == "measured" and result.levels_in_view and not result.end_vertebrae:
        return (
            f"no curve of {_degrees(SCOLIOSIS_DEG)} or more: "
            f"the largest angle is {_angle(largest)} from {_span(largest)}"
        )
    return f"an angle of {_angle(largest)} from {_span(largest)}"


def _profile(sagittal: Sagittal) -> str:
    values = ", ".join(f"{name} {value}" for name, value in _sagittal_values(sagittal).items())
    return f"on the lateral film, {values or 'kyphosis, lordosis and sacral slope were not measured'}"


def _sagittal_values(sagittal: Sagittal) -> dict[str, str]:
    values = {}
    for field, name in SAGITTAL_NAMES.items():
        if (value := getattr(sagittal, field)) is not None:
            text = f"{round(value):+d} mm" if field == "sva_mm" else _degrees(value)
            values[name] = text + " (doubtful)" * (field in sagittal.doubtful)
    return values


def _balance(result: Measurement) -> list[tuple[str, str]]:
    if not result.coronal:
        return []
    found = []
    if (tilt := result.coronal.t1_tilt_deg) is not None:
        lower = f", lower on the {_side(result, tilt)}" * bool(round(tilt))
        found.append(("T1 tilt", _degrees(abs(tilt)) + lower))
    if (shift := result.coronal.balance_mm) is not None:
        towards = f" to the {_side(result, shift)}" * bool(round(shift))
        found.append(("Coronal balance", f"{abs(shift):.0f} mm{towards}"))
    return found


def _side(result: Measurement, rightwards: float) -> str:
    if not result.patient_side_on_right:
        return "image's right" if rightwards > 0 else "image's left"
    return "right" if (rightwards > 0) == (result.patient_side_on_right == "right") else "left"


def _convexity(curve: Curve) -> str:
    side = curve.convex_side
    whose = side.replace("image", "image's") if side.startswith("image") else f"patient's {side}"
    return f"convex to the {whose}"


def _span(curve: Curve) -> str:
    if curve.upper_level:
        return f"{curve.upper_level} to {curve.lower_level}"
    return f"vertebra {curve.upper_vertebra} to {curve.lower_vertebra}"


def _angle(curve: Curve) -> str:
    notes = [f"range {' to '.join(map(_degrees, curve.range_deg))}"] if curve.range_deg else []
    notes += ["doubtful"] * (not curve.accepted)
    return _degrees(curve.cobb_deg) + f" ({', '.join(notes)})" * bool(notes)


def _uncertain_levels(result: Measurement) -> bool:
    return not result.levels_certain and any(line.level for line in result.endplates)


def _degrees(angle: float) -> str:
    return f"{round(angle)}{DEGREES}"


def _upper(words: str) -> str:
    return words[:1].upper() + words[1:]


def _lower(words: str) -> str:
    return words[:1].lower() + words[1:]
