"""Find, outline and name the vertebral bodies in a CT."""

import sys
from pathlib import Path

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# The package lies beside this file in a built extension, and one folder up in a checkout.
HOME = next(str(folder) for folder in Path(__file__).resolve().parents if (folder / "spinemetry").is_dir())
if HOME not in sys.path:
    sys.path.insert(0, HOME)

import numpy as np

from spinemetry import editing
from spinemetry.scene import samples, spine_nodes
from spinemetry.scene.modules import Logic, describe
from spinemetry.scene.record import EditsWouldBeLost
from spinemetry.scene.spine_panels import LocalisationPanel
from spinemetry.scene.spine_record import SpineRecord


class VertebraLocalisation(ScriptedLoadableModule):
    def __init__(self, parent):
        ScriptedLoadableModule.__init__(self, parent)
        help_text = _(
            "Outlines and names each vertebral body in a CT. Drag an outline or the midplane to correct it. "
            "Fracture Screening grades the corrected outlines."
        )
        describe(self.parent, _("Vertebra Localisation"), help_text)


class VertebraLocalisationLogic(Logic):
    record_class = SpineRecord
    loadSample = staticmethod(samples.load_ct)

    def process(self, volumeNode, *, discardEdits=False, **options):
        """Add the slab, midplane and outlines to the scene. Options and result are `spinemetry.screen`'s."""
        self._latest = SpineRecord.run(volumeNode, with_grades=False, discard_edits=discardEdits, **options)
        return self._latest.result

    def outline(self, volumeNode, level):
        """The closed curve of a level."""
        record = self.record(volumeNode)
        return record.outputs[spine_nodes.outline_role(record.key_of(level))]

    def addVertebra(self, volumeNode, pointRAS):
        record = self.record(volumeNode)
        record.commit(editing.added(record.outlined, record.on_slab(np.array(pointRAS, float))))

    def deleteVertebra(self, volumeNode, level):
        self.record(volumeNode).correct(editing.deleted, level)

    def refit(self, volumeNode, level):
        self.record(volumeNode).correct(editing.refitted, level)

    def rename(self, volumeNode, level, newLevel):
        """The other levels follow."""
        self.record(volumeNode).correct(editing.renamed, level, newLevel)

    def makeSegments(self, volumeNode, discardEdits=False):
        """A segmentation with each outline through the thickness of the slab, named by level."""
        record = self.record(volumeNode)
        if spine_nodes.segments_edited(record) and not discardEdits:
            raise EditsWouldBeLost(_("New segments would discard your changes to the last ones."))
        return spine_nodes.make_segments(record, record.outlined)

    def exportAnnotations(self, volumeNode, path):
        """Write the outlines as a .mrk.json file for `spinemetry train`."""
        self.record(volumeNode).export_annotation(Path(path))


class VertebraLocalisationWidget(LocalisationPanel):
    logic_class = VertebraLocalisationLogic


class VertebraLocalisationTest(ScriptedLoadableModuleTest):
    def runTest(self):
        self.test_the_samples_bodies_are_outlined_where_they_are()

    def test_the_samples_bodies_are_outlined_where_they_are(self):
        logic = VertebraLocalisationLogic()
        ct = logic.loadSample()
        curves = [logic.outline(ct, vertebra.level) for vertebra in logic.process(ct).vertebrae]
        found = np.array([slicer.util.arrayFromMarkupsControlPoints(c, True).mean(axis=0) for c in curves])
        for level, centre in samples.sample_phantom().centres_lps.items():
            self.assertLess(np.linalg.norm(found * [-1, -1, 1] - centre, axis=1).min(), 5, level)
        self.delayDisplay(_("Every body of the sample was outlined."))
