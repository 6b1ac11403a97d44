"""From outlines to Genant's morphometric grades."""

from dataclasses import replace

import numpy as np

from spinemetry.fractures.attenuation import trabecular_hu
from spinemetry.fractures.heights import body_depth, measure_heights
from spinemetry.fractures.norms import Norms
from spinemetry.fractures.paper_score import paper_scores
from spinemetry.fractures.result import Heights, Shape, Vertebra
from spinemetry.localisation.outline import body_centre
from spinemetry.localisation.spine import Spine

MILD, MODERATE, SEVERE = 0.20, 0.25, 0.40
NEAR_BOUNDARY = 0.015


def genant_grade(height_loss: float) -> int:
    return int(height_loss >= MILD) + int(height_loss > MODERATE) + int(height_loss > SEVERE)


def fracture_shape(losses: np.ndarray) -> Shape:
    """Crush when the back wall has sunk with the rest; otherwise by where the loss lies."""
    anterior, middle, posterior = losses
    if posterior >= max(0.15, 0.55 * losses.max()):
        return "crush"
    return "wedge" if anterior >= 0.6 * middle else "biconcave"


def grade_spine(spine: Spine, norms: Norms, with_attenuation: bool = True) -> tuple[Vertebra, ...]:
    """One vertebra for each body. Flawed bodies are neither measured nor used as references."""
    vertebrae = []
    for body in spine.bodies:
        outline = spine.slab.midplane.to_lps(body.outline)
        vertebrae.append(Vertebra(body.level, False, body.flaw, body_centre(outline), outline, body.quality))
    sound = [i for i, body in enumerate(spine.bodies) if body.flaw is None]
    if not sound:
        return tuple(vertebrae)

    heights, lines = map(
        np.array, zip(*(measure_heights(vertebrae[i].outline_lps) for i in sound), strict=True)
    )
    depths = np.array([body_depth(vertebrae[i].outline_lps) for i in sound])
    expected = norms.expected_heights([spine.bodies[i].level for i in sound], heights, depths)
    papers = paper_scores(heights, norms.whitening)
    for k, i in enumerate(sound):
        losses = 1 - heights[k] / expected[k]
        loss = max(float(losses.max()), 0.0)
        grade = genant_grade(loss)
        vertebrae[i] = replace(
            vertebrae[i],
            assessed=True,
            heights_mm=Heights(*heights[k].tolist()),
            expected_heights_mm=Heights(*expected[k].tolist()),
            height_lines_lps=lines[k],
            height_loss=loss,
            grade=grade,
            near_grade_boundary=genant_grade(loss - NEAR_BOUNDARY) != genant_grade(loss + NEAR_BOUNDARY),
            shape=fracture_shape(losses) if grade else None,
            score=loss,
            paper_score=float(papers[k]),
            trabecular_hu=trabecular_hu(spine.slab, spine.bodies[i].outline)
            if with_attenuation and not grade
            else None,
        )
    return tuple(vertebrae)
