"""The nodes that show a spine: slab, midplane, outlines, height lines, and the earlier study beside them."""

from collections.abc import Mapping, Sequence

import numpy as np
import slicer
from slicer.i18n import tr as _

from spinemetry.cases.places import is_outlined
from spinemetry.fractures.attenuation import sampled_region
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.slab import Slab
from spinemetry.localisation.spine import Spine
from spinemetry.reports.screening_pictures import WINDOW_HU
from spinemetry.scene import drawing, views
from spinemetry.scene.ct import heights
from spinemetry.scene.ct.side_view import SideView
from spinemetry.scene.ct.state import CtState
from spinemetry.scene.layout import MAIN, SECOND, SMALL
from spinemetry.scene.modules import Node
from spinemetry.scene.outputs import Backdrop, Outputs
from spinemetry.scene.volumes import FLIP, ijk_to_ras

SLAB, MIDPLANE, HEIGHTS = "slab", "midplane", "heights"
EARLIER, EARLIER_LINES, EARLIER_NAMES = "earlier", "earlier lines", "earlier names"
GRADE_COLOURS = (drawing.GREEN, drawing.YELLOW, drawing.ORANGE, drawing.RED)
SAMPLE_COLOUR = (0.8, 0.4, 1.0)


def outline_role(key: int) -> str:
    return f"outline{key}"


def outlined(vertebrae: Mapping[int, Vertebra]) -> dict[int, Vertebra]:
    """Without the fractures that a reader reported where no body was found."""
    return {key: v for key, v in vertebrae.items() if is_outlined(v)}


def draw(
    outputs: Outputs,
    scan: Node,
    state: CtState,
    part: Screening,
    keys: Sequence[int],
    earlier: Screening | None,
    editable: bool,
    movable: bool,
) -> list[str]:
    """Returns the roles that can be dragged. Only a `movable` midplane is drawn."""
    if (spine := state.measured.parts[state.part].spine) is None:
        outputs.keep_only()
        return []
    over, dragged = Backdrop(_slab(outputs, SLAB, _("Slab"), spine.slab)), []
    if movable and spine.bodies:
        dragged.append(MIDPLANE)
        course = outputs.make(
            MIDPLANE, "vtkMRMLMarkupsCurveNode", _("Midplane"), _dress_midplane, Backdrop(scan, SECOND)
        )
        if editable:
            drawing.set_points(
                course, np.array(state.course_lps or _first_course(spine)) * FLIP, fixed_count=False
            )
    for key, vertebra in outlined(dict(zip(keys, part.vertebrae, strict=True))).items():
        dragged.append(outline_role(key))
        curve = outputs.make(
            dragged[-1], "vtkMRMLMarkupsClosedCurveNode", vertebra.level or "?", _dress_outline, over
        )
        drawing.set_colour(curve, drawing.BLUE if vertebra.heights_mm else drawing.GREY)
        if editable:
            drawing.set_points(curve, vertebra.outline_lps * FLIP)
    roles = [SLAB, *dragged]
    if state.with_grades and (lines := _height_lines(part)):
        sampled = [v for v in part.vertebrae if part.bone and v.level in part.bone.levels]
        lines += [(ends, SAMPLE_COLOUR) for v in sampled for ends in _sides(sampled_region(v.outline_lps))]
        _lines(outputs, HEIGHTS, _("Height lines"), lines, over)
        roles += [HEIGHTS, *heights.draw(outputs, part)]
    if earlier:
        roles += _draw_earlier(outputs, earlier)
    outputs.keep_only(roles)
    return dragged


def show(outputs: Outputs, scan: Node, state: CtState, from_the_side: bool) -> None:
    """The slab in the main view. The second has the earlier study, or else the scan itself."""
    scan, slab = scan if scan.IsA("vtkMRMLVolumeNode") else None, outputs.get(SLAB)
    for view in (SMALL, SECOND, MAIN):
        views.show_in(view, scan if state.shows_ct else None)
    if slab is None:
        return
    if earlier := outputs.get(EARLIER):
        views.show_in(SECOND, earlier, _axes(earlier))
    elif scan and (from_the_side or not state.shows_ct):
        views.show_in(SECOND, scan, _axes(slab))
    views.show_in(MAIN, slab, _axes(slab))
    if vertebrae := state.measured.parts[state.part].vertebrae:
        middle = vertebrae[len(vertebrae) // 2].centre_lps * FLIP
        for view in (SMALL, SECOND) if state.shows_ct and not earlier else ():
            views.centre_on(middle, view)


def go_to(outputs: Outputs, scan: Node, state: CtState, vertebra: Vertebra, earlier: Vertebra | None) -> None:
    if not np.isfinite(point := vertebra.centre_lps * FLIP).all():
        return
    for view in (MAIN, SMALL):
        views.centre_on(point, view)
    if outputs.get(EARLIER):
        if earlier:
            views.centre_on(earlier.centre_lps * FLIP, SECOND, views.height_of(MAIN))
    elif state.shows_ct or not scan.IsA("vtkMRMLVolumeNode"):
        views.centre_on(point, SECOND, views.height_of(MAIN))
    else:  # stored slices lie flat, about the middle of the slab's picture
        _, _, sight, origin = ijk_to_ras(outputs.get(SLAB))[:3].T
        views.centre_on(
            point - sight * ((point - origin) @ sight) / (sight @ sight), SECOND, views.height_of(MAIN)
        )


def add_picture(voxels: np.ndarray, matrix_lps: np.ndarray, name: str) -> Node:
    node = slicer.util.addVolumeFromArray(voxels, matrix_lps * np.r_[FLIP, 1][:, None], name)
    dress_ct(node)
    return node


def dress_ct(volume: Node) -> None:
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(*WINDOW_HU)


def _slab(outputs: Outputs, role: str, name: str, slab: Slab) -> Node:
    node = outputs.make(role, "vtkMRMLScalarVolumeNode", name, dress_ct)
    if outputs.is_new_content(role, slab):
        voxels, matrix = SideView(slab.midplane).picture(slab)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix * np.r_[FLIP, 1][:, None]))
        slicer.util.updateVolumeFromArray(node, voxels)
    return node


def _draw_earlier(outputs: Outputs, earlier: Screening) -> list[str]:
    """Of several series, the one with the most vertebrae."""
    part = max(earlier.parts, key=lambda each: len(each.vertebrae))
    if part.spine is None or not (vertebrae := outlined(dict(enumerate(part.vertebrae))).values()):
        return []
    name = _("Earlier study {date}").format(date=part.scan.study_date or "").strip()
    over = Backdrop(_slab(outputs, EARLIER, name, part.spine.slab))
    lines = [(ends, drawing.BLUE) for vertebra in vertebrae for ends in _sides(vertebra.outline_lps)]
    _lines(outputs, EARLIER_LINES, _("Earlier outlines"), lines + _height_lines(part), over)
    names = outputs.make(EARLIER_NAMES, "vtkMRMLMarkupsFiducialNode", _("Earlier levels"), _dress_names, over)
    drawing.set_points(names, np.array([vertebra.centre_lps for vertebra in vertebrae]) * FLIP)
    drawing.set_labels(names, [vertebra.level or "?" for vertebra in vertebrae])
    return [EARLIER, EARLIER_LINES, EARLIER_NAMES]


def _height_lines(part: Screening) -> list[tuple[np.ndarray, drawing.Colour]]:
    measured = (vertebra for vertebra in part.vertebrae if vertebra.height_lines_lps is not None)
    return [(ends, GRADE_COLOURS[v.grade or 0]) for v in measured for ends in np.asarray(v.height_lines_lps)]


def _lines(
    outputs: Outputs, role: str, name: str, lines: list[tuple[np.ndarray, drawing.Colour]], over: Backdrop
) -> None:
    ends, colours = zip(*lines, strict=True)
    drawing.set_lines(outputs.make(role, "vtkMRMLModelNode", name, over=over), np.array(ends) * FLIP, colours)


def _sides(polygon: np.ndarray) -> np.ndarray:
    return np.stack([polygon, np.roll(polygon, -1, axis=0)], axis=1)


def _first_course(spine: Spine) -> np.ndarray:
    """The midplane's handles: the centre of each body, and a point beyond each end."""
    centres = np.array([body_centre(body.outline) for body in spine.bodies])
    beyond = np.array([0, 20.0])
    return spine.slab.midplane.to_lps(np.vstack([centres[0] - beyond, centres, centres[-1] + beyond]))


def _axes(picture: Node) -> np.ndarray:
    """To the right and up."""
    backward, down = ijk_to_ras(picture)[:3, :2].T
    axes = np.stack([backward, -down])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _dress_midplane(curve: Node) -> None:
    drawing.dress_markup(curve, glyph_scale=1.8)
    drawing.project(curve)
    drawing.set_colour(curve, drawing.YELLOW)
    curve.GetDisplayNode().SetPropertiesLabelVisibility(False)


def _dress_outline(curve: Node) -> None:
    curve.SetCurveTypeToLinear()
    curve.SetNumberOfPointsPerInterpolatingSegment(1)
    drawing.dress_markup(curve, glyph_scale=0.75)
    drawing.project(curve)
    curve.GetDisplayNode().SetPropertiesLabelVisibility(True)


def _dress_names(points: Node) -> None:
    drawing.dress_markup(points, glyph_scale=0.5)
    drawing.project(points)
    drawing.set_colour(points, drawing.BLUE)
    points.GetDisplayNode().SetPointLabelsVisibility(True)
    points.SetLocked(True)
