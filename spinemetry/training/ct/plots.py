"""The paper's figures 3 to 5, for our data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from spinemetry.training.ct.figures import bodies_in, graded_groups, is_unbroken, of_kind
from spinemetry.training.ct.trials import Trial

SCORES = {"score": "our score", "paper_score": "the paper's score"}
REJECTED = 1e9
"""As in the paper, a scan that was given up on counts as fractured at every threshold."""


def draw_plots(trials: Sequence[Trial], out: Path) -> None:
    methods = dict.fromkeys(trial["method"] for trial in of_kind(trials, "real"))
    by_method = {method: [trial for trial in trials if trial["method"] == method] for method in methods}
    errors, curves = (Figure(figsize=(15, 4.5), layout="constrained") for _ in range(2))

    *outlines, stages = errors.subplots(1, len(methods) + 1, squeeze=False)[0]
    for axes, (method, chosen) in zip(outlines, by_method.items(), strict=True):
        groups = graded_groups(chosen).items()
        _distributions(
            axes,
            f"Outlines, {method}",
            {n: [b.get("point_to_curve", np.nan) for b in g] for n, g in groups},
            3,
        )
    staged = [trial["stages"] for trial in trials if "stages" in trial]
    _distributions(
        stages, "The forests' initialisation", {n: [s[n] for s in staged] for n in (staged or [{}])[0]}, 15
    )
    errors.savefig(out / "errors.png", dpi=90)

    masks, vertebrae, scans = curves.subplots(1, 3)
    graded = bodies_in(of_kind(trials, "mask"), lambda body: body["found"])
    for name, label in SCORES.items():
        _roc(masks, label, [body["grade"] > 0 for body in graded], [body[name] for body in graded])
        for method, chosen in by_method.items():
            real, simulated = (
                list(filter(is_unbroken, of_kind(chosen, kind))) for kind in ("real", "simulated")
            )
            bodies = bodies_in(real, lambda body: body["found"]) + bodies_in(
                simulated, lambda body: "made" in body
            )
            _roc(
                vertebrae,
                f"{method}, {label}",
                ["made" in b for b in bodies],
                [b.get(name, -REJECTED) for b in bodies],
            )
            if real and simulated:
                scores = [REJECTED if trial[name] is None else trial[name] for trial in real + simulated]
                precision, recall, _ = precision_recall_curve([0] * len(real) + [1] * len(simulated), scores)
                scans.plot(
                    recall[:-1],
                    precision[:-1],
                    label=f"{method}, {label} ({len(simulated)} of {len(scores)})",
                )
    masks.set(
        title="Vertebrae from masks, radiologists' grades", xlabel="False positive rate", ylabel="Sensitivity"
    )
    vertebrae.set(
        title="Vertebrae from CT, simulated fractures", xlabel="False positive rate", ylabel="Sensitivity"
    )
    scans.set(title="Scans, simulated fractures", xlabel="Recall", ylabel="Precision")
    for axes in (masks, vertebrae, scans):
        if axes.lines:
            axes.legend(loc="lower center")
    curves.savefig(out / "classification.png", dpi=90)


def _distributions(axes: Axes, title: str, groups: dict[str, list[float]], most_mm: float) -> None:
    for name, values in groups.items():
        if measured := [value for value in values if np.isfinite(value)]:
            axes.ecdf(measured, label=f"{name} ({len(measured)})")
    axes.set(title=title, xlabel="Mean error (mm)", ylabel="Share", xlim=(0, most_mm))
    if axes.lines:
        axes.legend(loc="lower right")


def _roc(axes: Axes, label: str, broken: list[bool], scores: list[float]) -> None:
    if len(set(broken)) > 1:
        axes.plot(*roc_curve(broken, scores)[:2], label=f"{label} ({sum(broken)} of {len(broken)})")
