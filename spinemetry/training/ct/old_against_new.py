"""Which of two models did better on the same held-out scans."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from spinemetry.intervals import share
from spinemetry.training.ct.figures import bodies_in, is_alert, table
from spinemetry.training.ct.trials import Trial

NOTICEABLE_MM, SIGNIFICANCE = 0.02, 0.05


def comparison(old: Sequence[Trial], new: Sequence[Trial]) -> str:
    """A table and a sentence. A model is better if it wins a row and loses none."""
    counts = [_counts(old), _counts(new)]
    rows = [[name, *(share(each[name]) for each in counts)] for name in counts[0] if counts[0][name]]
    gains = [sum(counts[1][name]) - sum(counts[0][name]) for name in counts[0]]
    if len(errors := _outline_errors(old, new)):
        before, after = errors.mean(axis=0)
        rows.append([f"Mean outline error, {len(errors)} bodies", f"{before:.2f} mm", f"{after:.2f} mm"])
        if abs(before - after) >= NOTICEABLE_MM and stats.wilcoxon(*errors.T).pvalue < SIGNIFICANCE:
            gains.append(int(np.sign(before - after)))
    sentence = {
        (True, False): "The new model is better.",
        (False, True): "The old model is better, so keep it.",
        (True, True): "Neither model is better: each wins a row.",
        (False, False): "Neither model is better: these scans show no clear difference.",
    }[max(gains) > 0, min(gains) < 0]
    return f"{table(f'Held-out scans: {len(old)}', ['', 'old', 'new'], rows)}\n\n{sentence}\n"


def _counts(trials: Sequence[Trial]) -> dict[str, list[bool]]:
    bodies = bodies_in(trials)
    return {
        "Bodies found": [body["found"] for body in bodies],
        "Scans with every level right": [t["levels_right"] for t in trials if t["levels_known"]],
        "Grade 2-3 alerted": [is_alert(body) for body in bodies if (body["grade"] or 0) >= 2],
        "Grade 0 not alerted": [not is_alert(body) for body in bodies if body["grade"] == 0],
    }


def _outline_errors(old: Sequence[Trial], new: Sequence[Trial]) -> np.ndarray:
    """(bodies, 2), on people's outlines if there are any. The others flatter the model that drew them."""
    pairs = [
        (a, b)
        for a, b in zip(bodies_in(old), bodies_in(new), strict=True)
        if a["found"] and b["found"] and not a["rough"]
    ]
    by_people = [pair for pair in pairs if pair[0]["by_people"]]
    return np.array([[body["point_to_curve"] for body in pair] for pair in by_people or pairs])
