"""The evaluation's figures, as Markdown. People's labels, our own and simulated fractures are kept apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, pairwise

import numpy as np

from spinemetry.fractures.paper_score import THRESHOLD
from spinemetry.imaging.levels import rank
from spinemetry.intervals import area_under_roc, bootstrap, share
from spinemetry.training.ct.trials import Trial
from spinemetry.training.ct.views import ROUTINE_MM

FAILED_FIT_MM = 2.0
PROBABILITY_BANDS = (0, 0.05, 0.2, 0.5, 0.9, 1)


def of_kind(trials: Iterable[Trial], kind: str, thin: bool = False) -> list[Trial]:
    return [t for t in trials if t["kind"] == kind and (not thin or t["slice_mm"] <= ROUTINE_MM)]


def bodies_in(trials: Iterable[Trial], keep: Callable[[dict], object] = bool) -> list[dict]:
    return [
        body | {"scan": trial["scan"], "subject": trial["subject"]}
        for trial in trials
        for body in trial["bodies"]
        if keep(body)
    ]


def is_unbroken(trial: Trial) -> bool:
    """By the radiologists where they graded it. The other scans are taken to have no fracture."""
    return not trial["broken"]


def is_flagged(body: dict) -> bool:
    return body.get("finding") in ("fracture", "uncertain")


def is_alert(body: dict) -> bool:
    return body.get("finding") == "fracture" and body["called"] >= 2


def summary_of(trials: Sequence[Trial]) -> str:
    methods = list(dict.fromkeys(trial["method"] for trial in trials if trial["kind"] == "real"))
    by_method = {method: [trial for trial in trials if trial["method"] == method] for method in methods}
    sections = ["# CT evaluation\n\nCross-validated by patient. Brackets hold 95% intervals."]
    for title, figures in (
        ("Against people's masks", _against_people),
        ("Against all labels, most of them model-labelled", _against_all_labels),
        ("On simulated fractures", _on_simulated),
    ):
        columns = [figures(by_method[method]) for method in methods]
        rows = [[name, *(column[name] for column in columns)] for name in (columns or [{}])[0]]
        sections.append(table(title, ["", *methods], rows))
    sections += [
        table("Real fractures", ["", "network"], _on_real_fractures(by_method.get("network", [])).items()),
        table("Altered copies", ["", "network"], _on_copies(by_method.get("network", [])).items()),
        _from_masks(of_kind(trials, "mask")),
        _by_grade(by_method),
    ]
    if "forest" in methods:
        sections.append(_stages(of_kind(by_method["forest"], "real")))
    return "\n\n".join(sections) + "\n"


def _against_people(trials: Sequence[Trial]) -> dict[str, str]:
    bodies = bodies_in(of_kind(trials, "real"), lambda body: body["by_people"])
    return {
        "Whole vertebrae found": share(body["found"] for body in bodies),
        "Median point-to-curve error": _median(bodies, "point_to_curve"),
        "Median point-to-point error": _median(bodies, "point_to_point"),
    }


def _against_all_labels(trials: Sequence[Trial]) -> dict[str, str]:
    real, thin = of_kind(trials, "real"), of_kind(trials, "real", thin=True)
    named, unbroken = [t for t in real if t["levels_known"] and t["bodies"]], list(filter(is_unbroken, real))
    middle = bodies_in(thin, lambda body: rank("T4") <= rank(body["level"]) <= rank("L4"))
    ours = bodies_in(real, lambda body: not body["by_people"] and not body["rough"])
    return {
        "T4-L4 found, slices up to 3.3 mm": share(body["found"] for body in middle),
        "T1-L5 found, slices up to 3.3 mm": share(body["found"] for body in bodies_in(thin)),
        "T1-L5 found, thicker slices": share(b["found"] for b in bodies_in(t for t in real if t not in thin)),
        "Findings that are real, up to 3.3 mm": share(
            i >= t["unreal"] for t in thin for i in range(t["findings"])
        ),
        "Scans unassessed, up to 3.3 mm": share(t["verdict"] == "not_assessed" for t in thin if t["bodies"]),
        "Median point-to-curve error, model-labelled": _median(ours, "point_to_curve"),
        "Scans with every level right": share(trial["levels_right"] for trial in named),
        'Scans with levels "certain"': share(trial["certain"] for trial in named),
        "Of those, wrong": share(not trial["levels_right"] for trial in named if trial["certain"]),
        "Scans without fracture: no alert": share(t["verdict"] != "suspected_fracture" for t in unbroken),
        "Scans without fracture: cleared": share(t["verdict"] == "no_fracture_found" for t in unbroken),
        "Heights on repeat scans, mean difference": _repeats(real),
        "Limb scans not assessed": share(t["verdict"] == "not_assessed" for t in of_kind(trials, "limb")),
    }


def _on_simulated(trials: Sequence[Trial]) -> dict[str, str]:
    simulated = [trial for trial in of_kind(trials, "simulated") if is_unbroken(trial)]
    made = bodies_in(of_kind(trials, "simulated"), lambda body: "made" in body)
    alerts = [trial for trial in simulated if trial["made"] >= 2]
    errors = [body["height_loss"] - body["loss"] for body in made if body["found"]]
    return {
        **{f"Grade {g} flagged": share(is_flagged(b) for b in made if b["made"] == g) for g in (3, 2, 1)},
        "Scans with a grade 2-3: `suspected_fracture`": share(
            t["verdict"] == "suspected_fracture" for t in alerts
        ),
        "Scans with a grade 2-3: `no_fracture_found`": share(
            t["verdict"] == "no_fracture_found" for t in alerts
        ),
        "Shape right, of those given grade 2-3": share(
            b["called_shape"] == b["shape"] for b in made if b.get("called", 0) >= 2
        ),
        "Measured less simulated loss": f"{np.mean(errors):+.1%}, SD {np.std(errors):.1%} ({len(errors)})"
        if errors
        else "-",
    }


def _from_masks(trials: Sequence[Trial]) -> str:
    columns = []
    for chosen in (trials, [trial for trial in trials if not trial["trainable"]]):
        bodies = bodies_in(chosen)
        columns.append(
            {
                "Grade 2-3 alerted": share(is_alert(b) for b in bodies if b["grade"] >= 2),
                "Grade 2-3 flagged": share(is_flagged(b) for b in bodies if b["grade"] >= 2),
                "Grade 1 flagged": share(is_flagged(b) for b in bodies if b["grade"] == 1),
                "Normals not alerted": share(
                    b["found"] and not is_alert(b) for b in bodies if b["grade"] == 0
                ),
                "Normals not flagged": share(
                    b["found"] and not is_flagged(b) for b in bodies if b["grade"] == 0
                ),
                "Normals given grade 0": share(b.get("called") == 0 for b in bodies if b["grade"] == 0),
                "Area under the ROC curve, any grade": _auc(bodies, "score"),
                "The same for the height loss alone": _auc(bodies, "height_loss"),
                "The same for the paper's score": _auc(bodies, "paper_score"),
            }
        )
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return table(
        "From masks, against radiologists' grades", ["", "all masks", "masks kept for evaluation"], rows
    )


def graded_bodies(trials: Sequence[Trial]) -> list[dict]:
    """Each vertebra that radiologists graded, once: from its CT, or else from its first picture."""
    shown = bodies_in(
        [*of_kind(trials, "real"), *of_kind(trials, "picture")], lambda b: b["grade"] is not None
    )
    return list({(body["subject"], body["level"]): body for body in reversed(shown)}.values())


def _on_real_fractures(trials: Sequence[Trial]) -> dict[str, str]:
    bodies, pictures = graded_bodies(trials), of_kind(trials, "picture")
    normal, mild, worse = ([b for b in bodies if min(b["grade"], 2) == grade] for grade in range(3))
    found = [body for body in bodies if body["found"]]
    scans = [trial for trial in pictures if any((body["grade"] or 0) >= 2 for body in trial["bodies"])]
    return {
        "Grade 2-3 flagged": share(map(is_flagged, worse)),
        "Grade 2-3 alerted": share(map(is_alert, worse)),
        "Pictures with a grade 2-3: `suspected_fracture`": share(
            t["verdict"] == "suspected_fracture" for t in scans
        ),
        "Grade 1 flagged": share(map(is_flagged, mild)),
        "Normals not flagged": share(body["found"] and not is_flagged(body) for body in normal),
        "Normals not alerted": share(not is_alert(body) for body in normal),
        "Area under the ROC curve, any grade": _auc(bodies, "score"),
        "The same for the height loss alone": _auc(bodies, "height_loss"),
        "The same for the paper's score": _auc(bodies, "paper_score"),
        "Paper's score over its threshold: fractures": share(
            b.get("paper_score", 0) > THRESHOLD for b in mild + worse
        ),
        "Paper's score over its threshold: normals": share(
            b.get("paper_score", 0) > THRESHOLD for b in normal
        ),
        **{
            f"Fractured, of those given {low:.0%} to {high:.0%}": share(
                b["grade"] for b in found if low < b["score"] <= high
            )
            for low, high in pairwise(PROBABILITY_BANDS)
        },
        "Pictures with every level right, unaided": share(t["levels_right"] for t in pictures if t["bodies"]),
    }


def _on_copies(trials: Sequence[Trial]) -> dict[str, str]:
    def ending(kind: str, verdict: str, broken: bool = False) -> str:
        return share(t["verdict"] == verdict for t in of_kind(trials, kind) if t["broken"] == broken)

    alerted, cleared, narrow = "suspected_fracture", "no_fracture_found", of_kind(trials, "narrow")
    thin = {
        (b["scan"], b["level"]): b["height_loss"] for b in bodies_in(of_kind(trials, "real")) if b["found"]
    }

    def held(*kinds: str) -> str:
        bodies = bodies_in((t for kind in kinds for t in of_kind(trials, kind)), lambda body: body["found"])
        pairs = [
            (b["height_loss_range"], thin[key]) for b in bodies if (key := (b["scan"], b["level"])) in thin
        ]
        return share(low <= loss <= high for (low, high), loss in pairs)

    return {
        "5 mm slices, no fracture: alerted": ending("thick", alerted),
        "5 mm slices, no fracture: cleared": ending("thick", cleared),
        "5 mm slices, real fractures: cleared": ending("thick", cleared, broken=True),
        "5 mm slices, simulated grade 2: cleared": ending("thick simulated", cleared),
        "Ranges that hold the thin scan's loss: 5 mm slices": held("thick"),
        "The same: up to 4 mm, other noise and sharpness": held("degraded"),
        "A body pressed to 15-25% of its height: cleared": ending("pressed", cleared),
        "A body pressed to 15-25% of its height: alerted": ending("pressed", alerted),
        "Cut off within a simulated grade 2: cleared": ending("cut simulated", cleared),
        "Cut off at the same place without it: cleared": ending("cut", cleared),
        "Only 20 mm to each side: T1-L5 found": share(b["found"] for b in bodies_in(narrow)),
        "The same: every level right": share(
            t["levels_right"] for t in narrow if t["levels_known"] and t["bodies"]
        ),
        "The same, no fracture: alerted": ending("narrow", alerted),
        "Head and feet swapped: not assessed": ending("upturned", "not_assessed"),
    }


def graded_groups(trials: Sequence[Trial], kind: str = "real") -> dict[str, list[dict]]:
    """The bodies of each row of the paper's table 1."""
    real, made = (
        bodies_in(of_kind(trials, kind)),
        bodies_in(of_kind(trials, "simulated") if kind == "real" else []),
    )
    groups = {
        f"People's masks, grade {g}": [b for b in real if b["by_people"] and b["grade"] == g]
        for g in range(4)
    }
    groups["Model-labelled, ungraded"] = [
        body for body in real if not body["by_people"] and not body["rough"]
    ]
    groups |= {f"Simulated grade {g}": [body for body in made if body.get("made") == g] for g in (1, 2, 3)}
    return {name: bodies for name, bodies in groups.items() if bodies}


def _by_grade(by_method: dict[str, list[Trial]]) -> str:
    rows = []
    for method, trials in by_method.items():
        for start, kind in ((method, "real"), (f"{method}, from true corners", "manual")):
            for name, bodies in graded_groups(trials, kind).items():
                failed = share(body["point_to_curve"] > FAILED_FIT_MM for body in bodies if body["found"])
                rows.append(
                    [
                        start,
                        name,
                        share(b["found"] for b in bodies),
                        _median(bodies, "point_to_curve"),
                        failed,
                    ]
                )
    return table(
        "Point-to-curve error by grade (the paper's table 1)",
        ["Method", "Bodies", "Found", "Median", "Over 2 mm"],
        rows,
    )


def _stages(trials: Sequence[Trial]) -> str:
    rows = []
    for name in trials[0]["stages"]:
        errors = np.array([trial["stages"][name] for trial in trials])
        kept = errors[np.isfinite(errors)]
        rows.append(
            [
                name,
                share(np.isnan(errors)),
                f"{np.median(kept):.2f} mm" if len(kept) else "-",
                share(kept <= 5),
            ]
        )
    return table(
        "The forests' initialisation, against all labels", ["", "Rejected", "Median", "Within 5 mm"], rows
    )


def _repeats(trials: Sequence[Trial]) -> str:
    heights = defaultdict(list)
    for trial in trials:
        for body in bodies_in([trial], lambda body: body["found"]):
            heights[trial["subject"], body["level"]].append(body["heights"])
    differences = [
        np.abs(np.subtract(a, b)).mean() for scans in heights.values() for a, b in combinations(scans, 2)
    ]
    return f"{np.mean(differences):.2f} mm ({len(differences)} pairs)" if differences else "-"


def _median(bodies: Sequence[dict], name: str) -> str:
    values = [body[name] for body in bodies if name in body]
    return f"{np.median(values):.2f} mm ({len(values)})" if values else "-"


def _auc(bodies: Sequence[dict], name: str) -> str:
    """An unassessed body counts as wrong. The interval is from resampling the patients."""
    broken = np.array([body["grade"] > 0 for body in bodies])
    scores = np.array([body.get(name, -1e9 if body["grade"] else 1e9) for body in bodies])
    if len(set(broken)) < 2:
        return "-"
    area = bootstrap(
        lambda rows: area_under_roc(broken[rows], scores[rows]), [body["subject"] for body in bodies]
    )
    return f"{area.value:.3f} [{area.low:.2f}-{area.high:.2f}] ({broken.sum()} of {len(broken)})"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
