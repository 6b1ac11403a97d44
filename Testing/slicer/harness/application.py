"""What Slicer does at start-up: make the scene and the logics, and put the modules on the path."""

import os
import sys
import tempfile
from collections import deque
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk

MODULES = ("VertebraLocalisation", "FractureScreening", "EndplateRegistration")
CHECKOUT = Path(__file__).parents[3]
LOGICS = {
    "Colors": slicer.vtkMRMLColorLogic,
    "Units": slicer.vtkSlicerUnitsLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
}


class Application:
    """Stands in for `slicer.app`. Each dialog takes the next of `answers`, and fails without one."""

    applicationName = "Slicer"

    def __init__(self):
        self.answers, self.questions, self.windows, self.status = deque(), [], [], None
        self.temporary = tempfile.TemporaryDirectory()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetTemporaryPath(self.temporary.name)

    def answer(self, question):
        self.questions.append(question)
        assert self.answers, f"unexpected dialog: {question}"
        return self.answers.popleft()

    def applicationLogic(self):
        return self.logic

    def testingEnabled(self):
        return False

    def layoutManager(self):
        return None

    def topLevelWidgets(self):
        return self.windows

    def overrideCursor(self):
        return None

    def commandOptions(self):
        return SimpleNamespace()

    def processEvents(self):
        sys.modules["qt"].QApplication.processEvents()

    def pauseRender(self):
        self.logic.PauseRender()

    def resumeRender(self):
        self.logic.ResumeRender()

    def exit(self, status):
        self.status = status


def start(module_paths=()):
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from harness import pythonqt

    sys.modules["qt"] = pythonqt
    app = slicer.app = Application()
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()  # ReadFromMRB unpacks into the cache
    cache.SetRemoteCacheDirectory(app.temporary.name)
    io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(io)
    app.logic.SetMRMLScene(scene)
    app.logic.SetSliceLogics(vtk.vtkCollection())
    app.logic.SetViewLogics(vtk.vtkCollection())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    crosshair = slicer.vtkMRMLCrosshairNode()
    crosshair.SetCrosshairName("default")
    scene.AddNode(crosshair)
    slicer.modules = SimpleNamespace()
    for name, kind in LOGICS.items():
        logic = kind()
        logic.SetMRMLApplicationLogic(app.logic)
        logic.SetMRMLScene(scene)
        app.logic.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    slicer.modules.colors.logic().AddDefaultColorNodes()
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_item)
    scene.AddObserver(scene.EndCloseEvent, _renew_hierarchy)
    _install_standins(app, pythonqt)
    sys.path += map(str, module_paths)
    return app


def _renew_hierarchy(scene, event):
    """As the application's subject hierarchy logic does. Otherwise the next scene may lose its folders."""
    slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, event, node):
    """As that logic does too."""
    if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
        tree = scene.GetSubjectHierarchyNode()
        if item := tree.GetItemByDataNode(node):
            tree.RemoveItem(item, False, False)


def _install_standins(app, qt):
    from harness import standins

    def install(name, **content):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(content)

    def pip_ensure(requirements, constraints=None, requester=None):
        if not app.answer(f"Install {requirements}? {Path(constraints).read_text()}"):
            raise RuntimeError("declined")

    bases = {name: value for name, value in vars(standins).items() if name.startswith("ScriptedLoadable")}
    install("slicer.ScriptedLoadableModule", **bases)
    install("slicer.i18n", tr=lambda text: text, translate=lambda context, text: text)
    install("slicer.packaging", pip_ensure=pip_ensure)
    install("ctk", ctkCollapsibleButton=standins.ctkCollapsibleButton, ctkMessageBox=standins.ctkMessageBox)
    slicer.qMRMLNodeComboBox, slicer.dicomDatabase = standins.qMRMLNodeComboBox, None

    def choose_file(parent, caption, *options):
        return str(app.answer(caption))

    qt.QFileDialog = SimpleNamespace(getExistingDirectory=choose_file, getSaveFileName=choose_file)
