from dataclasses import replace

import numpy as np
import pytest
from ct_shapes import SCREENED, outline, usual_spine

from spinemetry.ct_model import load_model
from spinemetry.errors import InputError
from spinemetry.imaging.levels import rank
from spinemetry.localisation.chain import best_chain
from spinemetry.localisation.detection import Candidate
from spinemetry.localisation.naming import REGIONS, Evidence, name_levels, renamed
from spinemetry.localisation.outline import CORNERS


@pytest.fixture
def spacing():
    return load_model().networks.spacing


def a_candidate(row, presence=0.9, column=60, height=26):
    return Candidate(outline(height, height, height, centre=(column, row))[CORNERS], presence, 0.0)


def chained(candidates, spacing):
    chain = best_chain(sorted(candidates, key=lambda c: c.centre[1]), spacing)
    return [(round(c.centre[1]), c.presence) for c in chain]


def evidence_for(levels, spacing, shift=0.0):
    ranks = np.array([rank(level) for level in levels])
    steps = (
        np.exp(spacing.log_lengths[ranks])[:, None]
        * np.c_[0 * ranks, np.sin(spacing.slopes[ranks]), -np.cos(spacing.slopes[ranks])]
    )
    regions = np.eye(4)[[REGIONS.index(level[0]) for level in levels]]
    return Evidence(np.cumsum(steps, axis=0) - steps, regions, ranks + shift)


def test_a_faint_collapsed_body_is_kept_when_the_spacing_calls_for_it(spacing):
    bodies = [a_candidate(row) for row in (20, 54, 106, 140)] + [a_candidate(80, 0.1, height=9)]
    assert [row for row, _ in chained(bodies, spacing)] == [20, 54, 80, 106, 140]


def test_an_undetected_body_gets_a_place_in_the_chain(spacing):
    bodies = [a_candidate(row) for row in (20, 54, 122, 156)]
    assert chained(bodies, spacing) == [(20, 0.9), (54, 0.9), (88, 0.0), (122, 0.9), (156, 0.9)]


def test_the_strongest_candidate_is_dropped_when_it_lies_off_the_spine(spacing):
    bodies = [a_candidate(row, 0.7) for row in (20, 54, 88, 122)] + [a_candidate(70, 1.0, column=5)]
    assert chained(bodies, spacing) == [(20, 0.7), (54, 0.7), (88, 0.7), (122, 0.7)]


def test_faint_candidates_alone_make_no_spine(spacing):
    assert chained([a_candidate(20, 0.1), a_candidate(54, 0.15)], spacing) == []


@pytest.mark.parametrize(
    ("levels", "certain"),
    [
        (["C7", *SCREENED[:14]], True),
        ([*SCREENED[9:], "S1"], True),
        (SCREENED[8:15], False),
        ([*SCREENED[9:], "L6", "S1"], False),
        (["C7", *SCREENED[:11], "L1", "L2"], False),
    ],
)
def test_names_are_certain_only_between_two_boundaries_that_agree(spacing, levels, certain):
    assert name_levels(evidence_for(levels, spacing, shift=0.6), spacing) == (tuple(levels), certain)


def test_naming_one_body_names_the_rest():
    spine = replace(usual_spine(load_model().networks.norms, SCREENED[9:14]), levels_certain=False)
    result = renamed(spine, 2, "L1")
    assert [body.level for body in result.bodies] == ["T11", "T12", "L1", "L2", "L3"]
    assert result.levels_certain
    with pytest.raises(InputError, match="no vertebra 6"):
        renamed(spine, 5, "L1")
