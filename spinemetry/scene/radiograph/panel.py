"""The panel of Endplate Registration."""

from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from spinemetry.cases.decisions import PatientSide
from spinemetry.endplates.levels import number_of
from spinemetry.endplates.line_model import THESIS_MEASURE, ThesisFit
from spinemetry.endplates.result import SIDES, Endplate
from spinemetry.errors import InputError
from spinemetry.imaging.levels import HEAD_TO_FOOT
from spinemetry.reports import cobb_wording
from spinemetry.reports.cobb_page import URGENCY
from spinemetry.scene import drawing, layout
from spinemetry.scene.choices import IMAGES
from spinemetry.scene.panel import Panel
from spinemetry.scene.radiograph import nodes
from spinemetry.scene.radiograph.film import film_header, film_of
from spinemetry.scene.result_table import ResultTable
from spinemetry.scene.widgets import Choice, ModelFile, Number, Numbers, combo, row_of, section

HEADLINES = {"measured": _("Measured"), "review": _("Check the lines"), "not_assessed": _("Not assessed")}
AUTOMATIC = _("Automatic")
ALPHA = _("Alpha: the weight of edges against brightness.")
SIGMA = _("Sigma: the scale of edges, in pixels.")


class FilmPanel(Panel):
    input_label = _("Radiograph:")
    run_label, run_tip = (
        _("Measure automatically"),
        _("Find the endplates, and measure the angles between them."),
    )
    reads_cases = True

    def build_inputs(self, form: Any) -> None:
        self.add_earlier_selector(form, _("Earlier film:"))
        tip = _("Click the middle of each endplate. Right-click, or press this again, to stop.")
        form.addRow(self.click_button(_("Click endplates"), tip, self.add_endplate, repeat=True))

    def build_settings(self, form: Any) -> None:
        method = Choice(
            _("How each line is fitted."), {"learned": _("Learned"), "thesis": _("Thesis (Ramirez)")}
        )
        thesis = Numbers(
            Number(ALPHA, 0, 1, 0.1, THESIS_MEASURE.alpha),
            Number(SIGMA, 0.2, 20, 0.5, THESIS_MEASURE.sigma),
            Number(_("The optimiser's first step, in pixels."), 0.1, 20, 0.5, ThesisFit.first_step),
        )
        thesis.widget.enabled = False
        method.on_change(lambda: thesis.widget.setEnabled(method.get() == "thesis"))
        views = {None: AUTOMATIC, "frontal": _("Frontal"), "lateral": _("Lateral")}
        self.choices.add_setting(
            form, "view", _("View:"), Choice(_("Whether the film is from the front or the side."), views)
        )
        self.choices.add_setting(form, "method", _("Method:"), method)
        self.choices.add_setting(form, "thesis", _("Alpha, sigma, step:"), thesis)
        self.choices.add_setting(form, "model", _("Model file:"), ModelFile())
        tip = _("Learns from the lines that you accepted, rejected or dragged, on every film in the scene.")
        form.addRow(self.actions.button(_("Retrain the quality check..."), self.retrain, tip))

    def build_results(self, form: Any) -> None:
        button = self.decision_button
        self.table = ResultTable([_("Endplate"), _("Tilt"), _("Wedge below"), _("Line")], self.go_to)
        line = row_of(
            button(_("Accept"), lambda: self._judge(True), _("The chosen line follows its endplate.")),
            button(_("Reject"), lambda: self._judge(False), _("The chosen line can't be trusted.")),
            button(_("Delete"), lambda: self._judge(None), _("Remove the chosen line.")),
        )
        self.level = combo(_("The true level of the chosen line's vertebra."), HEAD_TO_FOOT)
        self.level.currentText = "T12"
        rename = button(
            _("Rename to"), self._rename, _("Name the chosen line's vertebra. The others follow.")
        )
        self.upper, self.lower = combo(_("The upper end vertebra.")), combo(_("The lower end vertebra."))
        for box in (self.upper, self.lower):
            box.activated.connect(lambda: self.actions.attempt(self._on_ends))
        sides = {None: _("Not known"), "left": _("Patient's left"), "right": _("Patient's right")}
        self.side = Choice(_("Which side of the patient lies on the right of a frontal film."), sides)
        self.side.widget.activated.connect(lambda: self.actions.attempt(self._on_side))
        film = row_of(
            button(
                _("Confirm"), lambda: self.record.decide(confirm=True), _("The angles may be reported."), "C"
            ),
            button(
                _("Dismiss"),
                lambda: self.record.decide(dismiss=True),
                _("The measurement can't be used."),
                "D",
            ),
        )
        form.addRow(self.table.widget)
        form.addRow(_("Line:"), line)
        form.addRow("", row_of(rename, self.level))
        form.addRow(_("End vertebrae:"), row_of(self.upper, self.lower))
        form.addRow(_("Image's right:"), self.side.widget)
        form.addRow(_("Film:"), film)

    def more_sections(self) -> list[Any]:
        box, form = section(_("Register two images"), collapsed=True)
        self.moving = self.choices.add_selector(
            "moving", _("The image to lay on the one chosen under Input."), *IMAGES
        )
        metrics = {"cfji": _("Combined fuzzy Jaccard"), "mse": _("Mean squared error")}
        kinds = {"similarity": _("Similarity"), "rigid": _("Rigid")}
        form.addRow(_("Moving image:"), self.moving)
        self.choices.add_setting(
            form, "metric", _("Measure:"), Choice(_("What the two images must agree in."), metrics)
        )
        self.choices.add_setting(form, "alpha", _("Alpha:"), Number(ALPHA, 0, 1, 0.1, 0.5))
        self.choices.add_setting(form, "sigma", _("Sigma:"), Number(SIGMA, 0.2, 100, 0.5, 1.0))
        self.choices.add_setting(
            form, "transform", _("Transform:"), Choice(_("Similarity also changes the scale."), kinds)
        )
        form.addRow(self.actions.button(_("Register"), self.register, _("Find the transform, and apply it.")))
        return [box]

    def options(self) -> dict[str, Any]:
        options = super().options()
        return options if options["method"] == "thesis" else options | {"thesis": None}

    def process(self, discard_edits: bool) -> None:
        self.logic.process(
            self.subject(), discardEdits=discard_edits, progress=self.actions.progress, **self.options()
        )

    def add_endplate(self, point: np.ndarray) -> None:
        """The views stay as the user has set them for clicking."""
        self.logic.addEndplate(self.subject(), point, progress=self.actions.progress, **self.options())
        self.shown = self.subject()

    def load_sample(self) -> None:
        super().load_sample()
        layout.switch()
        nodes.show(None, film_of(self.subject(), film_header(self.subject())))

    def retrain(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.widget, _("New model"), "radiograph.npz", "*.npz"):
            options = self.options()
            count = self.logic.retrain(
                path, options["method"], options["model"], progress=self.actions.progress
            )
            self.choices.settings["model"].set(path)
            self.actions.say(
                _("Learned from {count} lines. The next measurement uses the new model.").format(count=count)
            )

    def register(self) -> None:
        moving = self.moving.currentNode()
        how = {name: self.choices.settings[name].get() for name in ("metric", "transform", "alpha", "sigma")}
        node = self.logic.register(self.subject(), moving, **how, progress=self.actions.progress)
        if moving.GetParentTransformNode() is node:
            message = _("Applied the transform {name}.")
        else:
            message = _("Made the transform {name}. Put the moving image's own transform under it.")
        self.actions.say(message.format(name=node.GetName()))

    def first_key(self) -> int | None:
        curves = self.record.result.curves
        ends = [self.record.keys[index] for index in (curves[0].endplates if curves else ())]
        return min(ends, key=lambda key: self.record.lines[key].accepted, default=None)

    def fill(self) -> None:
        result, lines = self.record.result, self.record.lines
        wedges = {(w.vertebra, "upper" if w.kind == "vertebral" else "lower"): w for w in result.wedges}
        rows = {}
        for key, line in sorted(lines.items(), key=lambda item: (item[1].vertebra, item[1].side == "lower")):
            wedge = wedges.get((line.vertebra, line.side))
            angle = f"{wedge.wedge_deg:+z.1f}° {nodes.WEDGE_KINDS[wedge.kind]}" if wedge else ""
            rows[key] = [
                nodes.line_name(line),
                f"{line.tilt_deg:+z.1f}°",
                angle,
                line.reason or nodes.STATES[True],
            ]
        self.table.fill(rows, [None if lines[key].accepted else drawing.ORANGE for key in rows])

        for box, side, end in zip(
            (self.upper, self.lower), SIDES, (result.end_vertebrae or [(None, None)])[0], strict=True
        ):
            names = {line.vertebra: line.name for line in map(lines.get, rows) if line.side == side}
            box.clear()
            box.addItems([AUTOMATIC, *names.values()])
            box.currentText, box.enabled = names.get(end, AUTOMATIC), result.view == "frontal"
        self.side.set(result.patient_side_on_right)
        self.side.widget.enabled = result.view == "frontal"
        self.announce(
            URGENCY[result.verdict],
            _("Confirmed") if result.status in ("confirmed", "referred") else HEADLINES[result.verdict],
            cobb_wording.sentence(result) if result.endplates else None,
            result.reason,
            result.comparison and cobb_wording.change_sentence(result.comparison),
        )

    def _line(self) -> Endplate:
        return self.record.lines[self.table.required()]

    def _judge(self, accepted: bool | None) -> None:
        self.record.judge(self.table.required(), accepted)

    def _rename(self) -> None:
        self.record.decide(levels={self._line().vertebra: self.level.currentText})

    def _on_side(self) -> None:
        self.record.decide(changes=[PatientSide(self.side.get())])

    def _on_ends(self) -> None:
        """Choosing one end keeps the other where it is. Choosing "Automatic" frees both."""
        texts, result = (self.upper.currentText, self.lower.currentText), self.record.result
        if AUTOMATIC in texts and result.end_vertebrae:
            self.record.choose_ends(None)
        elif result.curves and set(texts) != {AUTOMATIC}:
            now = result.curves[0].upper_vertebra, result.curves[0].lower_vertebra
            upper, lower = (
                end if text == AUTOMATIC else number_of(result.endplates, text)
                for text, end in zip(texts, now, strict=True)
            )
            if upper >= lower:
                raise InputError(_("The upper end vertebra must lie above the lower one."))
            self.record.choose_ends((upper, lower))
