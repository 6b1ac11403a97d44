"""The evaluation's figures, as Markdown. People's labels, our own and simulated fractures are kept apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from spinemetry.imaging.levels import rank
from spinemetry.training.ct.trials import Trial

THIN_MM = 3.3
FAILED_FIT_MM = 2.0


def of_kind(trials: Iterable[Trial], kind: str, thin: bool = False) -> list[Trial]:
    return [t for t in trials if t["kind"] == kind and (not thin or t["slice_mm"] <= THIN_MM)]


def bodies_in(trials: Iterable[Trial], keep: Callable[[dict], object] = bool) -> list[dict]:
    return [body | {"scan": trial["scan"]} for trial in trials for body in trial["bodies"] if keep(body)]


def is_unbroken(trial: Trial) -> bool:
    """By the radiologists where they graded it. The other scans are taken to have no fracture."""
    return not any(body["grade"] for body in trial["bodies"])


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
        sections.append(_table(title, ["", *methods], rows))
    sections += [
        _from_masks(of_kind(trials, "mask")),
        _real_fractures(of_kind(trials, "real")),
        _by_grade(by_method),
    ]
    if "forest" in methods:
        sections.append(_stages(of_kind(by_method["forest"], "real")))
    return "\n\n".join(sections) + "\n"


def _against_people(trials: Sequence[Trial]) -> dict[str, str]:
    bodies = bodies_in(of_kind(trials, "real"), lambda body: body["by_people"])
    return {
        "Whole vertebrae found": _share(body["found"] for body in bodies),
        "Median point-to-curve error": _median(bodies, "point_to_curve"),
        "Median point-to-point error": _median(bodies, "point_to_point"),
    }


def _against_all_labels(trials: Sequence[Trial]) -> dict[str, str]:
    real, thin = of_kind(trials, "real"), of_kind(trials, "real", thin=True)
    named, unbroken = [t for t in real if t["levels_known"] and t["bodies"]], list(filter(is_unbroken, real))
    middle = bodies_in(thin, lambda body: rank("T4") <= rank(body["level"]) <= rank("L4"))
    ours = bodies_in(real, lambda body: not body["by_people"] and not body["rough"])
    return {
        "T4-L4 found, slices up to 3.3 mm": _share(body["found"] for body in middle),
        "T1-L5 found, slices up to 3.3 mm": _share(body["found"] for body in bodies_in(thin)),
        "T1-L5 found, thicker slices": _share(
            b["found"] for b in bodies_in(t for t in real if t not in thin)
        ),
        "Findings that are real, up to 3.3 mm": _share(
            i >= t["unreal"] for t in thin for i in range(t["findings"])
        ),
        "Scans unassessed, up to 3.3 mm": _share(t["verdict"] == "not_assessed" for t in thin if t["bodies"]),
        "Median point-to-curve error, model-labelled": _median(ours, "point_to_curve"),
        "Scans with every level right": _share(trial["levels_right"] for trial in named),
        'Scans with levels "certain"': _share(trial["certain"] for trial in named),
        "Of those, wrong": _share(not trial["levels_right"] for trial in named if trial["certain"]),
        "Scans without fracture: no alert": _share(t["verdict"] != "suspected_fracture" for t in unbroken),
        "Scans without fracture: cleared": _share(t["verdict"] == "no_fracture_found" for t in unbroken),
        "Heights on repeat scans, mean difference": _repeats(real),
        "Limb scans not assessed": _share(t["verdict"] == "not_assessed" for t in of_kind(trials, "limb")),
    }


def _on_simulated(trials: Sequence[Trial]) -> dict[str, str]:
    simulated = [trial for trial in of_kind(trials, "simulated") if is_unbroken(trial)]
    made = bodies_in(of_kind(trials, "simulated"), lambda body: "made" in body)
    alerts = [trial for trial in simulated if trial["made"] >= 2]
    errors = [body["height_loss"] - body["loss"] for body in made if body["found"]]
    return {
        **{
            f"Grade {grade} found and flagged": _share(
                b.get("called", 0) >= 2 for b in made if b["made"] == grade
            )
            for grade in (3, 2)
        },
        "Grade 1 found and given grade 1 or more": _share(
            b.get("called", 0) >= 1 for b in made if b["made"] == 1
        ),
        "Scans with a grade 2-3: `suspected_fracture`": _share(
            t["verdict"] == "suspected_fracture" for t in alerts
        ),
        "Scans with a grade 2-3: `no_fracture_found`": _share(
            t["verdict"] == "no_fracture_found" for t in alerts
        ),
        "Shape right, of those flagged": _share(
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
                "Grade 2-3 flagged": _share(b.get("called", 0) >= 2 for b in bodies if b["grade"] >= 2),
                "Normals not flagged": _share(b.get("called", 2) < 2 for b in bodies if b["grade"] == 0),
                "Normals given grade 0": _share(b.get("called") == 0 for b in bodies if b["grade"] == 0),
                "Area under the ROC curve, any grade": _auc(bodies, "score"),
                "The same for the paper's score": _auc(bodies, "paper_score"),
            }
        )
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return _table(
        "From masks, against radiologists' grades", ["", "all masks", "masks kept for evaluation"], rows
    )


def _real_fractures(trials: Sequence[Trial]) -> str:
    found: dict[tuple, list[str]] = defaultdict(list)
    for body in bodies_in(trials, lambda body: body["grade"]):
        word = f"grade {body['called']}, {body['height_loss']:.0%}" if body["found"] else body["why"]
        found[body["scan"], body["level"], str(body["grade"])].append(word)
    header = ["Scan", "Level", "Radiologists' grade", *dict.fromkeys(trial["method"] for trial in trials)]
    return _table(
        "The real fractures with CT", header, [[*key, *words] for key, words in sorted(found.items())]
    )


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
                failed = _share(body["point_to_curve"] > FAILED_FIT_MM for body in bodies if body["found"])
                rows.append(
                    [
                        start,
                        name,
                        _share(b["found"] for b in bodies),
                        _median(bodies, "point_to_curve"),
                        failed,
                    ]
                )
    return _table(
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
                _share(np.isnan(errors)),
                f"{np.median(kept):.2f} mm" if len(kept) else "-",
                _share(kept <= 5),
            ]
        )
    return _table(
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


def _share(outcomes: Iterable[object]) -> str:
    """With Wilson's interval, which takes the outcomes to be independent."""
    hits = [bool(outcome) for outcome in outcomes]
    if not hits:
        return "-"
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{np.mean(hits):.1%}, {sum(hits)}/{len(hits)} [{100 * low:.0f}-{100 * high:.0f}]"


def _median(bodies: Sequence[dict], name: str) -> str:
    values = [body[name] for body in bodies if name in body]
    return f"{np.median(values):.2f} mm ({len(values)})" if values else "-"


def _auc(bodies: Sequence[dict], name: str) -> str:
    """An unassessed body counts as wrong. The interval is from resampling the scans."""
    broken, scans = (
        np.array([body["grade"] > 0 for body in bodies]),
        np.array([body["scan"] for body in bodies]),
    )
    scores = np.array([body.get(name, -1e9 if body["grade"] else 1e9) for body in bodies])
    if len(set(broken)) < 2:
        return "-"
    random, names = np.random.default_rng(0), np.unique(scans)
    draws = (
        np.concatenate([np.flatnonzero(scans == s) for s in random.choice(names, len(names))])
        for _ in range(500)
    )
    low, high = np.percentile(
        [roc_auc_score(broken[d], scores[d]) for d in draws if len(set(broken[d])) > 1], [2.5, 97.5]
    )
    return f"{roc_auc_score(broken, scores):.3f} [{low:.2f}-{high:.2f}] ({broken.sum()} of {len(broken)})"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
