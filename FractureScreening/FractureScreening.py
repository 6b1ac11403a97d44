"""Grade the vertebral bodies of a CT or a segmentation, and say whether one looks fractured."""

import math
import sys
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# The package lies beside this file in a built extension, and one folder up in a checkout.
HOME = next(str(folder) for folder in Path(__file__).resolve().parents if (folder / "spinemetry").is_dir())
if HOME not in sys.path:
    sys.path.insert(0, HOME)

from spinemetry import editing
from spinemetry.scene import samples
from spinemetry.scene.modules import Logic, describe
from spinemetry.scene.spine_panels import ScreeningPanel
from spinemetry.scene.spine_record import SpineRecord


class FractureScreening(ScriptedLoadableModule):
    def __init__(self, parent):
        ScriptedLoadableModule.__init__(self, parent)
        help_text = _(
            "Grades the vertebral bodies of a CT or segmentation, and flags suspected fractures. "
            "Drag a point of an outline to regrade, and confirm or overrule each grade."
        )
        describe(self.parent, _("Fracture Screening"), help_text)


class FractureScreeningLogic(Logic):
    record_class = SpineRecord
    loadSample = staticmethod(samples.load_ct)

    def process(self, volumeNode, segmentationNode=None, *, discardEdits=False, **options):
        """Screen a CT, a segmentation or both. Options and result are `spinemetry.screen`'s.

        If the outlines of the same inputs have been corrected, those are graded.
        """
        self._latest = SpineRecord.run(
            volumeNode, segmentationNode, with_grades=True, discard_edits=discardEdits, **options
        )
        return self._latest.result

    def setReaderGrade(self, volumeNode, level, grade):
        """Confirm or overrule a grade with one from 0 to 3, or take the opinion back with None."""
        self.record(volumeNode).correct(editing.with_opinion, level, grade)


class FractureScreeningWidget(ScreeningPanel):
    logic_class = FractureScreeningLogic


class FractureScreeningTest(ScriptedLoadableModuleTest):
    def runTest(self):
        self.test_the_samples_fracture_is_found_and_no_other()

    def test_the_samples_fracture_is_found_and_no_other(self):
        logic = FractureScreeningLogic()
        result = logic.process(logic.loadSample())
        self.assertEqual(result.verdict, "suspected_fracture")
        fractured = [vertebra for vertebra in result.vertebrae if (vertebra.grade or 0) >= 2]
        self.assertEqual(len(fractured), 1)
        self.assertLess(math.dist(fractured[0].centre_lps, samples.sample_phantom().centres_lps["L1"]), 5)
        self.assertAlmostEqual(fractured[0].height_loss, 0.35, delta=0.1)
        self.delayDisplay(_("The simulated fracture was found, and no other."))
