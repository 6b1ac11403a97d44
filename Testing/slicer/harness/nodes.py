"""Looking at the scene, and moving things in it."""

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

FLIP = np.array([-1, -1, 1])


def points(markup):
    return slicer.util.arrayFromMarkupsControlPoints(markup, world=True)


def of_class(name):
    return [
        n
        for n in slicer.util.getNodesByClass(f"vtkMRML{name}Node")
        if n.GetClassName() == f"vtkMRML{name}Node"
    ]


def outlines():
    """Head to foot."""
    return sorted(of_class("MarkupsClosedCurve"), key=lambda curve: -points(curve)[:, 2].mean())


def outline_at(centre_lps):
    return min(outlines(), key=lambda curve: np.linalg.norm(points(curve).mean(axis=0) * FLIP - centre_lps))


def census():
    """The classes of all nodes that a scene would save, but for singletons."""
    return sorted(
        n.GetClassName()
        for n in slicer.mrmlScene.GetNodes()
        if n.GetSaveWithScene() and not n.GetSingletonTag()
    )


def folder_of(node):
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    return tree.GetItemName(tree.GetItemParent(tree.GetItemByDataNode(node)))


def column(table, name):
    values = table.GetTable().GetColumnByName(name)
    return [values.GetValue(row) for row in range(table.GetNumberOfRows())]


def moved(node, transform):
    """Put a node under a VTK transform, or under a 4 x 4 matrix."""
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    if isinstance(transform, np.ndarray):
        parent.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(transform))
    else:
        parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())
    return parent


def turn(degrees, axis, shift=(0, 0, 0)):
    transform = vtk.vtkTransform()
    transform.Translate(shift)
    transform.RotateWXYZ(degrees, axis)
    return slicer.util.arrayFromVTKMatrix(transform.GetMatrix())


def warp(shift_at, reach=900, step=30):
    """A grid transform that adds a function of RAS points (..., 3) to them."""
    line = np.arange(-reach, reach + 1.0, step)
    places = np.stack(np.meshgrid(line, line, line, indexing="ij")[::-1], axis=-1).reshape(-1, 3)
    grid = vtk.vtkImageData(dimensions=(len(line),) * 3, origin=(-reach,) * 3, spacing=(step,) * 3)
    grid.GetPointData().SetScalars(numpy_support.numpy_to_vtk(shift_at(places), deep=True))
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(grid)
    return transform
