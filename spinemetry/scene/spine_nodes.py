"""The nodes that show a spine: slab, midplane, outlines, height lines, table, plot and segments."""

from dataclasses import astuple

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from spinemetry.editing import Draft
from spinemetry.fractures.result import Screening, Vertebra
from spinemetry.localisation.outline import POINTS, body_centre
from spinemetry.localisation.spine import Spine
from spinemetry.reports.screening_pictures import WINDOW_HU
from spinemetry.reports.wording import labels
from spinemetry.scene import drawing
from spinemetry.scene.record import Record
from spinemetry.scene.side_view import SideView
from spinemetry.scene.volumes import FLIP, Node, ijk_to_ras

SLAB, MIDPLANE, HEIGHTS, TABLE, PLOT, SEGMENTS = "slab", "midplane", "heights", "table", "plot", "segments"
SLAB_VIEW, MIDPLANE_VIEW, AXIAL_VIEW = "Yellow", "Green", "Red"
GRADE_COLOURS = (drawing.GREEN, drawing.YELLOW, drawing.ORANGE, drawing.RED)
PLOT_COLOURS = ((0.8, 0.2, 0.1), (0.1, 0.55, 0.3), (0.1, 0.3, 0.8))
HEIGHT_NAMES = (_("Anterior"), _("Middle"), _("Posterior"))
EXPECTED_NAMES = (_("Expected anterior"), _("Expected middle"), _("Expected posterior"))
HEADINGS = (_("Level"), _("Grade"), _("Reader"), _("Loss %"), _("Remark"))
NAMES = {
    SLAB: _("Slab"),
    MIDPLANE: _("Midplane"),
    HEIGHTS: _("Height lines"),
    TABLE: _("Heights"),
    PLOT: _("Heights against expected"),
}
SHAPES = {"wedge": _("wedge"), "biconcave": _("biconcave"), "crush": _("crush"), None: ""}


def outline_role(key: int) -> str:
    return f"outline{key}"


def first_course(spine: Spine) -> np.ndarray:
    """The midplane's handles: the centre of each body, and a point beyond each end."""
    centres = np.array([body_centre(body.outline) for body in spine.bodies])
    beyond = np.array([0, 20.0])
    return spine.slab.midplane.to_lps(np.vstack([centres[0] - beyond, centres, centres[-1] + beyond]))


def draw(record: Record, draft: Draft, measured: Screening, own: list[int | None], new_slab: bool) -> None:
    """`own` are the reader's grades."""
    if new_slab or SLAB not in record.outputs:
        _draw_slab(record, draft.spine)
    record.data["drawn"] = {}
    course = record.output(MIDPLANE, "vtkMRMLMarkupsCurveNode", NAMES[MIDPLANE], _dress_midplane)
    drawing.set_points(course, np.array(record.data["course_lps"]) * FLIP, fixed_count=False)
    record.remember_points(MIDPLANE)

    vertebrae = dict(zip(draft.screened_keys, measured.vertebrae, strict=True))
    for key, body in draft.bodies.items():
        curve = record.output(
            outline_role(key), "vtkMRMLMarkupsClosedCurveNode", body.level or "?", _dress_outline
        )
        drawing.set_points(curve, draft.spine.slab.midplane.to_lps(body.outline) * FLIP)
        drawing.set_colour(
            curve, drawing.BLUE if key in vertebrae and vertebrae[key].assessed else drawing.GREY
        )
        record.remember_points(outline_role(key))
    roles = [SLAB, SEGMENTS, *record.data["drawn"]]
    if record.data["with_grades"] and any(vertebra.assessed for vertebra in measured.vertebrae):
        roles += _draw_grades(record, measured, own)
    record.drop_outputs(keep=roles)


def table_row(label: str, vertebra: Vertebra, own: int | None) -> list[str]:
    """The cells under HEADINGS."""
    if not vertebra.assessed:
        return [label, "", "", "", vertebra.reason or ""]
    grade = f"{vertebra.grade}{'*' if vertebra.near_grade_boundary else ''}"
    loss = f"{100 * (vertebra.height_loss or 0):.0f}"
    return [label, grade, "" if own is None else str(own), loss, SHAPES[vertebra.shape]]


def show(record: Record, with_plot: bool = False) -> None:
    """The slab in the yellow view, and the CT in the other two."""
    outputs = record.outputs
    drawing.show_alone(record)
    scan = record.subject if record.subject.IsA("vtkMRMLVolumeNode") else None
    for view in (AXIAL_VIEW, MIDPLANE_VIEW, SLAB_VIEW):
        drawing.show_in(view, scan)
    for role, node in outputs.items():  # a scene that was saved without views has lost these
        if node.IsA("vtkMRMLMarkupsNode") or role == HEIGHTS:
            drawing.show_only_in(node, MIDPLANE_VIEW if role == MIDPLANE else SLAB_VIEW)
    if SLAB in outputs:
        course = np.array(record.data["course_lps"]) * FLIP
        drawing.jump_to(course[len(course) // 2])
        backward, down = ijk_to_ras(outputs[SLAB])[:3, :2].T
        axes = np.stack([backward, -down])
        drawing.show_in(SLAB_VIEW, outputs[SLAB], axes / np.linalg.norm(axes, axis=1, keepdims=True))
    if with_plot and PLOT in outputs:
        slicer.modules.plots.logic().ShowChartInLayout(outputs[PLOT])


def make_segments(record: Record, draft: Draft) -> Node:
    """A segment for each body: its outline, through the thickness of the slab."""
    with record.redrawing():
        record.drop_outputs(keep=set(record.outputs) - {SEGMENTS})
        node = record.output(SEGMENTS, "vtkMRMLSegmentationNode", _("Vertebral bodies"))
        if record.subject.IsA("vtkMRMLVolumeNode"):
            node.SetReferenceImageGeometryParameterFromVolumeNode(record.subject)
        node.SetSourceRepresentationToClosedSurface()
        for body in draft.spine.bodies:
            faces = [draft.spine.slab.midplane.to_lps(body.outline, side * draft.slab_mm) for side in (-1, 1)]
            node.AddSegmentFromClosedSurfaceRepresentation(_prism(np.vstack(faces) * FLIP), body.level or "?")
        node.CreateBinaryLabelmapRepresentation()
        node.SetSourceRepresentationToBinaryLabelmap()
        record.data["segments"] = _census(node)
    return node


def segments_edited(record: Record) -> bool:
    node = record.outputs.get(SEGMENTS)
    return node is not None and _census(node) != record.data.get("segments")


def _census(node: Node) -> list[list]:
    """Each segment's name and number of voxels, which are the same after saving and loading."""
    segmentation, census = node.GetSegmentation(), []
    for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
        image = segment.GetRepresentation("Binary labelmap")
        scalars = image and image.GetPointData().GetScalars()
        voxels = numpy_support.vtk_to_numpy(scalars) if scalars else np.empty(0)
        census.append([segment.GetName(), int((voxels == segment.GetLabelValue()).sum())])
    return census


def _prism(corners: np.ndarray) -> vtk.vtkPolyData:
    """The closed surface between two outlines."""
    mesh, points, faces = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
    points.SetData(numpy_support.numpy_to_vtk(corners, deep=True))
    walls = [[i, (i + 1) % POINTS, (i + 1) % POINTS + POINTS, i + POINTS] for i in range(POINTS)]
    for face in (*walls, list(range(POINTS))[::-1], list(range(POINTS, 2 * POINTS))):
        faces.InsertNextCell(len(face), face)
    mesh.SetPoints(points)
    mesh.SetPolys(faces)
    triangles = vtk.vtkTriangleFilter()
    triangles.SetInputData(mesh)
    triangles.Update()
    return triangles.GetOutput()


def _draw_slab(record: Record, spine: Spine) -> None:
    pixels, matrix = SideView(spine.slab.midplane).picture(spine.slab)
    slab = record.output(SLAB, "vtkMRMLScalarVolumeNode", NAMES[SLAB], dress_ct)
    slab.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix * np.r_[FLIP, 1][:, None]))
    slicer.util.updateVolumeFromArray(slab, pixels[None])


def dress_ct(volume: Node) -> None:
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(*WINDOW_HU)


def _dress_midplane(curve: Node) -> None:
    drawing.dress_markup(curve, glyph_scale=1.8)
    drawing.project_onto(curve, MIDPLANE_VIEW)
    drawing.set_colour(curve, drawing.YELLOW)
    curve.GetDisplayNode().SetPropertiesLabelVisibility(False)


def _dress_outline(curve: Node) -> None:
    curve.SetCurveTypeToLinear()
    curve.SetNumberOfPointsPerInterpolatingSegment(1)
    drawing.dress_markup(curve, glyph_scale=0.75)
    drawing.project_onto(curve, SLAB_VIEW)
    curve.GetDisplayNode().SetPropertiesLabelVisibility(True)


def _dress_heights(model: Node) -> None:
    drawing.show_only_in(model, SLAB_VIEW)


def _draw_grades(record: Record, measured: Screening, own: list[int | None]) -> list[str]:
    rows = list(zip(labels(measured), measured.vertebrae, own, strict=True))
    rows = [row for row in rows if row[1].assessed]
    lines = np.concatenate([vertebra.height_lines_lps for _label, vertebra, _own in rows])
    grades = [vertebra.grade or 0 if grade is None else grade for _label, vertebra, grade in rows]
    model = record.output(HEIGHTS, "vtkMRMLModelNode", NAMES[HEIGHTS], _dress_heights)
    drawing.set_lines(model, lines * FLIP, [GRADE_COLOURS[grade] for grade in grades for _line in range(3)])

    words = zip(*(table_row(*row) for row in rows), strict=True)
    heights = [each for _label, v, _own in rows for each in (v.heights_mm, v.expected_heights_mm) if each]
    millimetres = np.round([astuple(each) for each in heights], 1).reshape(len(rows), -1)
    table = record.output(TABLE, "vtkMRMLTableNode", NAMES[TABLE])
    columns = zip((*HEADINGS, *HEIGHT_NAMES, *EXPECTED_NAMES), (*words, *millimetres.T), strict=True)
    drawing.set_table(table, dict(columns))
    return [HEIGHTS, TABLE, *_draw_plot(record, table)]


def _draw_plot(record: Record, table: Node) -> list[str]:
    """Measured heights as solid lines, and expected ones dashed."""
    chart, roles = record.output(PLOT, "vtkMRMLPlotChartNode", NAMES[PLOT], _dress_chart), [PLOT]
    for place, name in enumerate((*HEIGHT_NAMES, *EXPECTED_NAMES)):
        roles.append(f"series{place}")
        series = record.output(roles[-1], "vtkMRMLPlotSeriesNode", name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(HEADINGS[0])
        series.SetYColumnName(name)
        series.SetPlotType(series.PlotTypeLine)
        series.SetColor(PLOT_COLOURS[place % 3])
        series.SetLineStyle(series.LineStyleSolid if name in HEIGHT_NAMES else series.LineStyleDash)
        series.SetMarkerStyle(series.MarkerStyleCircle if name in HEIGHT_NAMES else series.MarkerStyleNone)
        if not chart.HasPlotSeriesNodeID(series.GetID()):
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return roles


def _dress_chart(chart: Node) -> None:
    chart.SetTitle(NAMES[PLOT])
    chart.SetYAxisTitle(_("Height (mm)"))
    chart.SetEnablePointMoveAlongX(False)
    chart.SetEnablePointMoveAlongY(False)
