"""Fill markups, line models and tables."""

from collections.abc import Mapping, Sequence
from colorsys import rgb_to_hsv

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from spinemetry.cases.ct_outlines import MOVED_MM
from spinemetry.scene.modules import Node

Colour = tuple[float, float, float]
BLUE, GREEN, YELLOW, ORANGE = (0.4, 0.85, 1.0), (0.24, 0.86, 0.52), (1.0, 0.9, 0.25), (1.0, 0.54, 0.15)
RED, GREY = (1.0, 0.2, 0.22), (0.65, 0.65, 0.65)


def points_of(markup: Node) -> np.ndarray:
    """World RAS of the points that have been placed."""
    points = slicer.util.arrayFromMarkupsControlPoints(markup, world=True)
    return points[
        [markup.GetNthControlPointPositionStatus(i) == markup.PositionDefined for i in range(len(points))]
    ]


def same_points(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and bool(np.abs(first - second).max(initial=0) <= MOVED_MM)


def set_points(markup: Node, points: np.ndarray, fixed_count: bool = True) -> None:
    if not same_points(points_of(markup), points):
        markup.SetFixedNumberOfControlPoints(False)
        slicer.util.updateMarkupsControlPointsFromArray(markup, points, world=True)
    if bool(markup.GetFixedNumberOfControlPoints()) != fixed_count:
        markup.SetFixedNumberOfControlPoints(fixed_count)


def set_labels(markup: Node, labels: Sequence[str]) -> None:
    for index, label in enumerate(labels):
        if markup.GetNthControlPointLabel(index) != label:
            markup.SetNthControlPointLabel(index, label)


def set_colour(markup: Node, colour: Colour) -> None:
    markup.GetDisplayNode().SetSelectedColor(colour)


def dress_markup(markup: Node, glyph_scale: float, text_scale: float = 2.5, line: float = 0.25) -> None:
    """Thin, and without measurements: their label would hide the anatomy, and they slow a drag."""
    for measurement in map(markup.GetNthMeasurement, range(markup.GetNumberOfMeasurements())):
        measurement.SetEnabled(False)
    display = markup.GetDisplayNode()
    display.SetGlyphScale(glyph_scale)
    display.SetTextScale(text_scale)
    display.SetLineThickness(line / glyph_scale)
    display.SetPointLabelsVisibility(False)
    display.SetFillVisibility(False)


def project(markup: Node) -> None:
    """Show a markup however far from the slice it lies."""
    display = markup.GetDisplayNode()
    display.SetSliceProjection(True)
    display.SetSliceProjectionOpacity(1.0)
    display.SetSliceProjectionOutlinedBehindSlicePlane(False)
    display.SetLineColorFadingStart(500)
    display.SetLineColorFadingEnd(1000)


def _dress_lines(model: Node) -> None:
    display = model.GetDisplayNode()
    display.SetVisibility2D(True)
    display.SetSliceDisplayModeToProjection()
    display.SetSliceIntersectionThickness(2)
    display.SetLineWidth(2)
    display.SetLighting(False)
    display.SetActiveScalar("hue", vtk.vtkAssignAttribute.POINT_DATA)
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFullRainbow")
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(0, 1)
    display.SetScalarVisibility(True)
    model.SetSelectable(False)


def set_lines(model: Node, ends: np.ndarray, colours: Sequence[Colour]) -> None:
    """Lines (n, 2, 3) that can't be dragged. One model is far quicker to redraw than a markup for each."""
    mesh, points, cells = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
    points.SetData(numpy_support.numpy_to_vtk(ends.reshape(-1, 3), deep=True))
    for line in range(len(ends)):
        cells.InsertNextCell(2, (2 * line, 2 * line + 1))
    paint = numpy_support.numpy_to_vtk(
        np.repeat([rgb_to_hsv(*colour)[0] for colour in colours], 2), deep=True
    )
    paint.SetName("hue")
    mesh.SetPoints(points)
    mesh.SetLines(cells)
    mesh.GetPointData().SetScalars(paint)
    is_new = model.GetPolyData() is None
    model.SetAndObservePolyData(mesh)
    if is_new:
        _dress_lines(model)


def set_table(table: Node, columns: Mapping[str, Sequence[str] | Sequence[float]]) -> None:
    with slicer.util.NodeModify(table):
        table.RemoveAllColumns()
        for name, values in columns.items():
            text = any(isinstance(value, str) for value in values)
            column = vtk.vtkStringArray() if text else vtk.vtkDoubleArray()
            column.SetName(name)
            for value in values:
                column.InsertNextValue(value)
            table.AddColumn(column)
        table.SetUseColumnTitleAsColumnHeader(True)
        table.SetLocked(True)
