"""Every case's measurements as flat rows, for statistics: one for each vertebra, endplate or angle."""

from collections.abc import Iterator, Mapping
from typing import Any

from spinemetry.cases.plain_data import to_plain
from spinemetry.imaging.levels import LABELS
from spinemetry.reports.worklist import Row, csv_heading, csv_record

VERTEBRAE, ENDPLATES, ANGLES = "all-vertebrae.csv", "all-endplates.csv", "all-angles.csv"
CASE = ("case", "source", "patient_id", "verdict")
CASE_LAST = ("study_date", "status")
HEIGHTS = ("anterior", "middle", "posterior")
COLUMNS = {
    VERTEBRAE: (
        *("level", "levels_certain", "assessed", "reason", "grade", "shape", "height_loss"),
        *(f"{kind}{height}_mm" for kind in ("", "expected_") for height in HEIGHTS),
        *("score", "paper_score", "fit_quality", "trabecular_hu", "kvp", "contrast"),
        *("near_grade_boundary", "finding", "signs", "height_lost", "height_loss_low", "height_loss_high"),
        *("marrow", "near_metal", "volume_ml", "series_uid", "change", "change_mm", "since"),
        *("reader", "measured_finding", "measured_grade", "mask_label"),
    ),
    ENDPLATES: (
        *("vertebra", "side", "tilt_deg", "accepted", "reason", "quality"),
        *("left_x", "left_y", "right_x", "right_y", "level", "error_deg", "view"),
    ),
    ANGLES: (
        *("kind", "angle_deg", "accepted", "upper_vertebra", "lower_vertebra"),
        *("apex_vertebra", "convex_side", "upper_level", "lower_level", "apex_level", "region"),
        *("angle_low_deg", "angle_high_deg", "view"),
    ),
}


def table(result: Any) -> list[dict[str, Any]]:
    """A row for each vertebra of a `Screening`, or for each angle of a `Measurement`."""
    return [cells for name, cells in table_rows(result) if name != ENDPLATES]


def table_rows(result: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a result, with the name of its table."""
    rows = _vertebrae(result) if hasattr(result, "vertebrae") else _lines_and_angles(result)
    for name, fields in rows:
        yield name, {column: to_plain(fields.get(column)) for column in COLUMNS[name]}


def table_lines(case: Row, result: Any) -> dict[str, str]:
    """A case's part of each table, as text."""
    first, last = ({name: getattr(case, name) for name in names} for names in (CASE, CASE_LAST))
    lines: dict[str, str] = {}
    for name, cells in table_rows(result):
        lines[name] = lines.get(name, "") + csv_record(first | cells | last)
    return lines


def table_heading(name: str) -> str:
    return csv_heading([*CASE, *COLUMNS[name], *CASE_LAST])


def _vertebrae(screening: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for index, vertebra in enumerate(screening.vertebrae):
        fields = vars(screening.parts[vertebra.series if screening.series else 0].scan) | vars(vertebra)
        for kind in ("", "expected_"):
            heights = fields[f"{kind}heights_mm"]
            fields |= {f"{kind}{height}_mm": getattr(heights, height, None) for height in HEIGHTS}
        fields["height_loss_low"], fields["height_loss_high"] = vertebra.height_loss_range or (None, None)
        fields["marrow"] = vertebra.marrow and vertebra.marrow.kind
        fields["mask_label"] = _mask_label(screening, vertebra)
        if not vertebra.reader:
            fields |= {"measured_finding": vertebra.finding, "measured_grade": vertebra.grade}
        if change := screening.comparison and screening.comparison.of(index):
            fields |= {"change": change.status, "change_mm": change.change_mm, "since": change.since}
        yield (
            VERTEBRAE,
            fields | {"levels_certain": screening.levels_certain, "signs": "; ".join(vertebra.signs)},
        )


def _mask_label(screening: Any, vertebra: Any) -> int | None:
    """Its number in the mask of the bodies, which keeps the level that it had before any renumbering."""
    measured = screening.measured or screening
    if not any(each.volume_ml for each in measured.vertebrae):
        return None
    from spinemetry.cases.places import vertebra_at, vertebra_place

    index = vertebra_at(measured, vertebra_place(screening, vertebra))
    return None if index is None else LABELS.get(measured.vertebrae[index].level)


def _lines_and_angles(film: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    view, levels = {"view": film.view}, {line.vertebra: line.level for line in film.endplates}
    for line in film.endplates:
        ends = zip(("left_x", "left_y", "right_x", "right_y"), line.ends_px.ravel(), strict=True)
        yield ENDPLATES, vars(line) | dict(ends) | view
    for curve in film.curves:
        low, high = curve.range_deg or (None, None)
        angle = {"kind": "cobb", "angle_deg": curve.cobb_deg, "angle_low_deg": low, "angle_high_deg": high}
        yield ANGLES, vars(curve) | angle | view
    for kind in ("kyphosis", "lordosis", "sacral_slope"):
        if (degrees := getattr(film.sagittal, f"{kind}_deg", None)) is not None:
            accepted = f"{kind}_deg" not in film.sagittal.doubtful
            yield ANGLES, {"kind": kind, "angle_deg": degrees, "accepted": accepted} | view
    for wedge in film.wedges:
        upper, lower = wedge.vertebra, wedge.vertebra + (wedge.kind == "intervertebral")
        numbers = {"upper_vertebra": upper, "lower_vertebra": lower}
        names = {"upper_level": levels.get(upper), "lower_level": levels.get(lower)}
        yield ANGLES, vars(wedge) | {"angle_deg": wedge.wedge_deg} | numbers | names | view
