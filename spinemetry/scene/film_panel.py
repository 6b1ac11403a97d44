"""The panel of Endplate Registration."""

from typing import Any

import ctk
import numpy as np
import qt
from slicer.i18n import tr as _

from spinemetry.endplates.line_model import THESIS_MEASURE, ThesisFit
from spinemetry.reports.cobb_page import URGENCY
from spinemetry.scene import drawing, film_nodes
from spinemetry.scene.film_record import FilmRecord
from spinemetry.scene.films import film_of, header_of
from spinemetry.scene.panel import Panel
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.widgets import row_of, selector, text_label

METHODS = ("learned", "thesis")
THESIS_DEFAULTS = (THESIS_MEASURE.alpha, THESIS_MEASURE.sigma, ThesisFit.first_step)
HEADLINES = {"measured": _("Measured"), "review": _("Check the lines"), "not_assessed": _("Not assessed")}
CURVE = _("Cobb angle {angle:.1f}° from {upper} to {lower}, convex to the {side}")
SIDES = {
    "left": _("patient's left"),
    "right": _("patient's right"),
    "image left": _("image's left"),
    "image right": _("image's right"),
}
AUTOMATIC = _("Automatic")


def _number_box(low: float, high: float, step: float, value: float, tip: str) -> Any:
    box = qt.QDoubleSpinBox()
    box.setRange(low, high)
    box.singleStep, box.value, box.toolTip = step, value, tip
    return box


class FilmPanel(Panel):
    record_class = FilmRecord
    input_label = _("Radiograph:")
    run_label = _("Measure automatically")

    def build_inputs(self, form: Any) -> None:
        button = self.click_button(_("Click endplates"), self.add_endplate, repeat=True)
        button.toolTip = _("Click the middle of each endplate. Right-click, or press this again, to stop.")
        form.addRow(button)

    def build_results(self, layout: Any) -> None:
        self.table = ResultTable([_("Endplate"), _("Tilt"), _("Wedge below"), _("Line")], self.on_row)
        self.upper, self.lower = qt.QComboBox(), qt.QComboBox()
        for box in (self.upper, self.lower):
            box.activated.connect(lambda: self.on_ends())
        accept = self.button(_("Accept"), lambda: self.record.judge(self.table.required(), True))
        reject = self.button(_("Reject"), lambda: self.record.judge(self.table.required(), False))
        layout.addWidget(self.table.widget)
        layout.addWidget(
            row_of(
                accept, reject, self.button(_("Delete"), lambda: self.record.delete(self.table.required()))
            )
        )
        layout.addWidget(row_of(qt.QLabel(_("End vertebrae:")), self.upper, self.lower))

    def setup(self) -> None:
        self.advanced = self._advanced_section()
        super().setup()
        self.layout.addWidget(self.advanced)

    def _advanced_section(self) -> Any:
        section = ctk.ctkCollapsibleButton()
        section.text, section.collapsed = _("Advanced"), True
        self.method, self.metric, self.kind = qt.QComboBox(), qt.QComboBox(), qt.QComboBox()
        self.method.addItems([_("Learned"), _("Thesis (Ramirez)")])
        self.metric.addItems([_("Combined fuzzy Jaccard"), _("Mean squared error")])
        self.kind.addItems([_("Similarity"), _("Rigid")])
        alpha, sigma, step = THESIS_DEFAULTS
        weight, scale = (
            _("Alpha: the weight of edges against brightness."),
            _("Sigma: the scale of edges, in pixels."),
        )
        first_step = _number_box(0.1, 20, 0.5, step, _("The optimiser's first step, in pixels."))
        self.thesis = (
            _number_box(0, 1, 0.1, alpha, weight),
            _number_box(0.2, 20, 0.5, sigma, scale),
            first_step,
        )
        self.fuzzy = _number_box(0, 1, 0.1, 0.5, weight), _number_box(0.2, 100, 0.5, 1.0, scale)
        self.method.currentIndexChanged.connect(lambda: self._enable_parameters())
        self._enable_parameters()
        self.model = qt.QLineEdit()
        self.model.placeholderText = _("The shipped model")
        self.moving = selector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode", optional=True)

        form = qt.QFormLayout(section)
        form.addRow(_("Method:"), self.method)
        form.addRow(_("Alpha, sigma, step:"), row_of(*self.thesis))
        form.addRow(_("Model file:"), self.model)
        tip = _("Learns from the lines that you accepted, rejected or dragged, on every film in the scene.")
        form.addRow(self.button(_("Retrain the quality check..."), self.retrain, tip))
        form.addRow(text_label(_("Register another image to the one chosen above:")))
        form.addRow(_("Moving image:"), self.moving)
        form.addRow(_("Measure:"), self.metric)
        form.addRow(_("Alpha, sigma:"), row_of(*self.fuzzy))
        form.addRow(_("Transform:"), self.kind)
        form.addRow(self.button(_("Register"), self.register))
        return section

    def _enable_parameters(self) -> None:
        for box in self.thesis:
            box.enabled = METHODS[self.method.currentIndex] == "thesis"

    def options(self) -> dict[str, Any]:
        thesis = tuple(box.value for box in self.thesis)
        return {
            "method": METHODS[self.method.currentIndex],
            "thesis": None if thesis == THESIS_DEFAULTS else thesis,
            "model": self.model.text.strip().strip('"') or None,
        }

    def restore_inputs(self) -> None:
        if self.record:
            recipe = self.record.data["recipe"]
            self.method.currentIndex, self.model.text = METHODS.index(recipe["method"]), recipe["model"] or ""
            for box, value in zip(self.thesis, recipe["thesis"] or THESIS_DEFAULTS, strict=True):
                box.value = value

    def process(self, discard_edits: bool) -> None:
        self.logic.process(
            self.subject(), discardEdits=discard_edits, progress=self.progress, **self.options()
        )

    def add_endplate(self, point: np.ndarray) -> None:
        self.logic.addEndplate(self.subject(), point, progress=self.progress, **self.options())

    def show_views(self) -> None:
        film_nodes.show(self.record, self.record.film)

    def load_sample(self) -> None:
        super().load_sample()
        film = film_of(self.subject(), header_of(self.subject()))
        drawing.show_in(film_nodes.VIEW, film.node, film.axes * [[1], [-1]])

    def on_row(self, key: int) -> None:
        drawing.jump_to(self.record.film.to_world(self.record.lines[key].ends_px.mean(axis=0)))

    def on_ends(self) -> None:
        """Choosing one end keeps the other where it is. Choosing "Automatic" frees both."""
        texts = self.upper.currentText, self.lower.currentText
        if AUTOMATIC in texts and (self.record.end_vertebrae or texts[0] == texts[1]):
            self.attempt(lambda: self.record.choose_ends(None))
        elif curves := self.record.result.curves:
            upper, lower = (
                now if text == AUTOMATIC else int(text)
                for text, now in zip(texts, (curves[0].upper_vertebra, curves[0].lower_vertebra), strict=True)
            )
            self.attempt(lambda: self.record.choose_ends((upper, lower)))

    def retrain(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.parent, _("New model"), "radiograph.npz", "*.npz"):
            options = self.options()
            count = self.logic.retrain(path, options["method"], options["model"], progress=self.progress)
            self.model.text = path
            self.say(
                _("Learned from {count} lines. The next measurement uses the new model.").format(count=count)
            )

    def register(self) -> None:
        moving, (alpha, sigma) = self.moving.currentNode(), (box.value for box in self.fuzzy)
        metric, kind = (
            ("cfji", "mse")[self.metric.currentIndex],
            ("similarity", "rigid")[self.kind.currentIndex],
        )
        node = self.logic.register(self.subject(), moving, metric, kind, alpha, sigma, progress=self.progress)
        if moving.GetParentTransformNode() is node:
            self.say(_("Applied the transform {name}.").format(name=node.GetName()))
        else:
            self.say(
                _("Made the transform {name}. Put the moving image's own transform under it.").format(
                    name=node.GetName()
                )
            )

    def fill(self) -> None:
        result, lines = self.record.result, self.record.lines
        wedges = {(w.vertebra, "upper" if w.kind == "vertebral" else "lower"): w for w in result.wedges}
        rows = {}
        for key, line in sorted(lines.items(), key=lambda item: (item[1].vertebra, item[1].side == "lower")):
            wedge = wedges.get((line.vertebra, line.side))
            angle = f"{wedge.wedge_deg:+z.1f}° {film_nodes.WEDGE_KINDS[wedge.kind]}" if wedge else ""
            rows[key] = [
                film_nodes.line_name(line),
                f"{line.tilt_deg:+z.1f}°",
                angle,
                line.reason or film_nodes.STATES[True],
            ]
        self.table.fill(rows, [None if lines[key].accepted else drawing.ORANGE for key in rows])

        chosen = (self.record.end_vertebrae or [(AUTOMATIC, AUTOMATIC)])[0]
        for box, side, end in zip((self.upper, self.lower), ("upper", "lower"), chosen, strict=True):
            box.clear()
            box.addItems([AUTOMATIC, *map(str, sorted(e.vertebra for e in lines.values() if e.side == side))])
            box.currentText = str(end)
        curves = (
            CURVE.format(
                angle=c.cobb_deg, upper=c.upper_vertebra, lower=c.lower_vertebra, side=SIDES[c.convex_side]
            )
            for c in result.curves
        )
        self.announce(URGENCY[result.verdict], HEADLINES[result.verdict], *curves, result.reason)
