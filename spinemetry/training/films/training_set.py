"""Everything that the radiograph networks learn from, and how much each kind counts."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL import Image

from spinemetry.endplates.result import FilmView
from spinemetry.progress import Progress, silent
from spinemetry.training.films.data import read_films, read_laterals, read_other_films
from spinemetry.training.films.examples import Examples, Subject
from spinemetry.training.films.patches import Patches
from spinemetry.training.films.projections import read_projections

Item = TypeVar("Item")
InFolds = list[tuple[int, Item]]
LABEL_SLIPS = 0.2
"""The share of films without stated levels whose 17 vertebrae are taken to start at C7 or T2."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Each picture under its fold."""

    labelled: InFolds[Subject]
    model_labelled: InFolds[Subject]
    laterals: InFolds[Subject]
    side_views: InFolds[Subject]
    """Simulated from CT."""
    limbs: InFolds[Image.Image]

    @classmethod
    def read(cls, data: Path, folds: Collection[int], progress: Progress = silent) -> "TrainingSet":
        others = [film.labels for film in read_other_films(data) if film.labels]
        labelled, model_labelled, laterals = (
            [(film.fold, Subject.of(film)) for film in films]
            for films in (read_films(data), others, read_laterals(data))
        )
        return cls(labelled, model_labelled, laterals, *read_projections(data, folds, progress))

    def examples(self, view: FilmView, held_out: int) -> Examples | None:
        """For one view's network, to which the other view shows no spine. None without a film of the view."""
        groups = {
            "frontal": [(self.labelled, 0.7), (self.model_labelled, 0.3)],
            "lateral": [(self.laterals, 0.72), (self.side_views, 0.28)],
        }
        own = [(_without(held_out, group), share) for group, share in groups.pop(view)]
        rivals = [
            s.picture for kind in groups.values() for group, _ in kind for s in _without(held_out, group)
        ]
        return Examples(own, rivals + _without(held_out, self.limbs)) if own[0][0] else None

    def patches(self, held_out: int) -> Patches:
        groups = [
            (self.labelled, 0.3, LABEL_SLIPS),
            (self.model_labelled, 0.3, 0.03),
            (self.laterals, 0.3, 0.03),
            (self.side_views, 0.1, 0.05),
        ]
        return Patches([(_without(held_out, group), share, slips) for group, share, slips in groups])


def _without(fold: int, items: InFolds[Item]) -> list[Item]:
    return [item for own, item in items if own != fold]
