"""The nodes that show a measured radiograph: endplate lines, angles, wedges, and an earlier film."""

from collections.abc import Sequence

import numpy as np
import slicer
from slicer.i18n import tr as _

from spinemetry.endplates.alignment import sagittal_lines
from spinemetry.endplates.result import Endplate, Measurement
from spinemetry.localisation.centreline import unit
from spinemetry.scene import drawing, views
from spinemetry.scene.layout import MAIN, SECOND, SMALL
from spinemetry.scene.modules import Node
from spinemetry.scene.outputs import Backdrop, Outputs
from spinemetry.scene.radiograph.film import Film, film_matrix, film_of, film_voxels, without_pixels

GUIDES, WEDGES, EARLIER, EARLIER_LINES = "guides", "wedges", "earlier", "earlier lines"
CURVE_COLOURS = (drawing.YELLOW, drawing.BLUE)
SIDE_NAMES = {"upper": _("upper"), "lower": _("lower")}
WEDGE_KINDS = {"vertebral": _("body"), "intervertebral": _("disc below")}
HEADINGS = (_("Vertebra"), _("Part"), _("Wedge (degrees)"), _("Lines"))
STATES = {True: _("accepted"), False: _("doubtful")}
SAGITTAL_NAMES = {"kyphosis_deg": _("Kyphosis"), "lordosis_deg": _("Lordosis")}


def line_role(key: int) -> str:
    return f"line{key}"


def line_name(line: Endplate) -> str:
    return f"{line.name} {SIDE_NAMES[line.side]}{'' if line.accepted else ' ?'}"


def draw(
    outputs: Outputs,
    film: Film,
    result: Measurement,
    keys: Sequence[int],
    earlier: Measurement | None,
    editable: bool,
) -> list[str]:
    """Returns the roles that can be dragged."""
    over, dragged = Backdrop(film.node), [line_role(key) for key in keys]
    for role, line in zip(dragged, result.endplates, strict=True):
        node = outputs.make(role, "vtkMRMLMarkupsLineNode", line_name(line), _dress_line, over)
        drawing.set_colour(node, _colour(line))
        if editable:
            ends = film.to_world(line.ends_px)
            drawing.set_points(
                node, ends[::-1] if drawing.same_points(drawing.points_of(node), ends[::-1]) else ends
            )
        drawing.set_labels(node, [line.name * (line.side == "upper"), "" if line.accepted else "?"])
    roles = [*dragged, *_draw_angles(outputs, film, result, "")]
    if result.wedges:
        roles.append(WEDGES)
        rows = [
            (w.name, WEDGE_KINDS[w.kind], round(w.wedge_deg, 1), STATES[w.accepted]) for w in result.wedges
        ]
        table = outputs.make(WEDGES, "vtkMRMLTableNode", _("Wedges"))
        drawing.set_table(table, dict(zip(HEADINGS, zip(*rows, strict=True), strict=True)))
    if earlier:
        roles += _draw_earlier(outputs, earlier)
    outputs.keep_only(roles)
    return dragged


def show(outputs: Outputs | None, film: Film) -> None:
    """The film in the main view and, for close-ups, in the small one. The second has the earlier film."""
    for view in (MAIN, SMALL):
        views.show_in(view, film.node, film.axes * [[1], [-1]])
    earlier = outputs and outputs.get(EARLIER)
    views.show_in(SECOND, earlier, np.array([[-1.0, 0, 0], [0, 1, 0]]) if earlier else None)


def go_to(film: Film, line: Endplate) -> None:
    ends = film.to_world(line.ends_px)
    views.centre_on(ends.mean(axis=0), SMALL, 2.5 * float(np.linalg.norm(ends[1] - ends[0])))


def _draw_angles(outputs: Outputs, film: Film, result: Measurement, prefix: str) -> list[str]:
    angles: list[tuple[str, tuple[int, ...]]] = [(_("Cobb"), curve.endplates) for curve in result.curves]
    if result.sagittal:
        angles += [(SAGITTAL_NAMES[name], pair) for name, pair in sagittal_lines(result).items() if pair[1:]]
    over, roles, guides, colours = Backdrop(film.node), [], [], []
    for place, (name, pair) in enumerate(angles):
        lines, colour = [result.endplates[index] for index in pair], CURVE_COLOURS[place % 2]
        ends = film.to_world(np.array([line.ends_px for line in lines]))
        corners, construction = _construction(ends, np.radians([line.tilt_deg for line in lines]), film.axes)
        roles.append(f"{prefix}angle{place}")
        name += "" if all(line.accepted for line in lines) else " ?"
        angle = outputs.make(roles[-1], "vtkMRMLMarkupsAngleNode", name, _dress_angle, over)
        drawing.set_points(angle, corners)
        drawing.set_colour(angle, colour)
        guides += construction
        colours += [colour] * len(construction)
    if guides:
        roles.append(prefix + GUIDES)
        model = outputs.make(roles[-1], "vtkMRMLModelNode", _("Cobb construction"), over=over)
        drawing.set_lines(model, np.array(guides), colours)
    return roles


def _draw_earlier(outputs: Outputs, earlier: Measurement) -> list[str]:
    if not (earlier.film and earlier.endplates):
        return []
    name = _("Earlier film {date}").format(date=earlier.scan.study_date or "").strip()
    node = outputs.make(EARLIER, "vtkMRMLScalarVolumeNode", name)
    if outputs.is_new_content(EARLIER, earlier.film):
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(film_matrix(earlier.film)))
        slicer.util.updateVolumeFromArray(node, film_voxels(earlier.film))
    film = film_of(node, without_pixels(None))
    model = outputs.make(EARLIER_LINES, "vtkMRMLModelNode", _("Earlier lines"), over=Backdrop(node))
    ends = film.to_world(np.array([line.ends_px for line in earlier.endplates]))
    drawing.set_lines(model, ends, [_colour(line) for line in earlier.endplates])
    return [EARLIER, EARLIER_LINES, *_draw_angles(outputs, film, earlier, "earlier ")]


def _colour(line: Endplate) -> drawing.Colour:
    return drawing.GREEN if line.accepted else drawing.ORANGE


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


def _dress_line(line: Node) -> None:
    drawing.dress_markup(line, glyph_scale=0.9, text_scale=2.2, line=0.4)
    line.GetDisplayNode().SetPropertiesLabelVisibility(False)
    line.GetDisplayNode().SetPointLabelsVisibility(True)


def _dress_angle(angle: Node) -> None:
    drawing.dress_markup(angle, glyph_scale=0.4, text_scale=3.0)
    angle.GetMeasurement("angle").SetEnabled(True)
    angle.SetLocked(True)
