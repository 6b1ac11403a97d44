"""The nodes that show a measured radiograph: endplate lines, Cobb angles and the table of wedges."""

import numpy as np
from slicer.i18n import tr as _

from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.localisation.track import unit
from spinemetry.scene import drawing
from spinemetry.scene.films import Film
from spinemetry.scene.record import Record, points_of, same_points
from spinemetry.scene.volumes import Node

VIEW = "Red"
GUIDES, WEDGES = "guides", "wedges"
CURVE_COLOURS = (drawing.YELLOW, drawing.BLUE)
SIDE_NAMES = {"upper": _("upper"), "lower": _("lower")}
WEDGE_KINDS = {"vertebral": _("body"), "intervertebral": _("disc below")}
HEADINGS = (_("Vertebra"), _("Part"), _("Wedge (degrees)"), _("Lines"))
STATES = {True: _("accepted"), False: _("doubtful")}
NAMES = {GUIDES: _("Cobb construction"), WEDGES: _("Wedges"), "angle": _("Cobb")}


def line_role(key: int) -> str:
    return f"line{key}"


def line_name(line: Endplate) -> str:
    return f"{line.vertebra} {SIDE_NAMES[line.side]}{'' if line.accepted else ' ?'}"


def draw(record: Record, film: Film, lines: dict[int, Endplate], result: Measurement) -> None:
    record.data["drawn"] = {}
    for key, line in lines.items():
        node = record.output(line_role(key), "vtkMRMLMarkupsLineNode", line_name(line), _dress_line)
        ends = film.to_world(line.ends_px)
        drawing.set_points(node, ends[::-1] if same_points(points_of(node), ends[::-1]) else ends)
        drawing.set_colour(node, drawing.GREEN if line.accepted else drawing.ORANGE)
        _label(node, str(line.vertebra) if line.side == "upper" else "", "" if line.accepted else "?")
        record.remember_points(line_role(key))

    roles, guides, colours = [*record.data["drawn"]], [], []
    for place, curve in enumerate(result.curves):
        ends = film.to_world(np.array([result.endplates[i].ends_px for i in curve.endplates]))
        corners, construction = _construction(
            ends, np.radians([result.endplates[i].tilt_deg for i in curve.endplates]), film.axes
        )
        roles.append(f"angle{place}")
        name = NAMES["angle"] + ("" if curve.accepted else " ?")
        angle = record.output(roles[-1], "vtkMRMLMarkupsAngleNode", name, _dress_angle)
        drawing.set_points(angle, corners)
        drawing.set_colour(angle, CURVE_COLOURS[place % 2])
        guides += construction
        colours += [CURVE_COLOURS[place % 2]] * len(construction)
    if guides:
        roles.append(GUIDES)
        model = record.output(GUIDES, "vtkMRMLModelNode", NAMES[GUIDES])
        drawing.set_lines(model, np.array(guides), colours)
    if result.wedges:
        roles.append(WEDGES)
        rows = [
            (str(w.vertebra), WEDGE_KINDS[w.kind], round(w.wedge_deg, 1), STATES[w.accepted])
            for w in result.wedges
        ]
        table = record.output(WEDGES, "vtkMRMLTableNode", NAMES[WEDGES])
        drawing.set_table(table, dict(zip(HEADINGS, zip(*rows, strict=True), strict=True)))
    record.drop_outputs(keep=roles)


def show(record: Record, film: Film) -> None:
    drawing.show_alone(record)
    drawing.show_in(VIEW, film.node, film.axes * [[1], [-1]])


def _construction(
    ends: np.ndarray, tilts: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Cobb's: the end lines drawn out to the concave side, and a perpendicular from each.

    Gives the three points of the angle at which those cross, and the lines.
    """
    middles, directions = ends.mean(axis=1), np.c_[np.cos(tilts), np.sin(tilts)] @ axes
    width, (right, down) = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).mean(), axes
    concave = -right if tilts[1] > tilts[0] else right
    crossing = middles.mean(axis=0) + concave * (1.5 * width + np.ptp(middles @ right) / 2)
    feet = middles + ((crossing - middles) * directions).sum(axis=1, keepdims=True) * directions
    upward = unit(-down + (directions @ down)[:, None] * directions)
    corners = np.array([crossing + width * upward[0], crossing, crossing + width * upward[1]])
    lines = [
        np.array(pair)
        for middle, foot in zip(middles, feet, strict=True)
        for pair in ((middle, foot), (foot, crossing))
    ]
    return corners, lines


def _label(line: Node, *labels: str) -> None:
    for end, label in enumerate(labels):
        if line.GetNthControlPointLabel(end) != label:
            line.SetNthControlPointLabel(end, label)


def _dress_line(line: Node) -> None:
    drawing.dress_markup(line, glyph_scale=0.9, text_scale=2.2, line=0.4)
    line.GetDisplayNode().SetPropertiesLabelVisibility(False)
    line.GetDisplayNode().SetPointLabelsVisibility(True)


def _dress_angle(angle: Node) -> None:
    drawing.dress_markup(angle, glyph_scale=0.4, text_scale=3.0)
    angle.GetMeasurement("angle").SetEnabled(True)
    angle.SetLocked(True)
