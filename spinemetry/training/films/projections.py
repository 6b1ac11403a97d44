"""Simulated side views, made by adding up a CT from left to right. They show no frontal spine."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spinemetry.imaging.reading import read_volume
from spinemetry.imaging.tables import read_table
from spinemetry.imaging.volume import Volume
from spinemetry.progress import Progress, silent

PIXEL_MM = 0.8


def side_view(volume: Volume) -> Image.Image:
    """Head up, with values from 0 to 1."""
    steps = np.stack([np.diff(volume.origins, axis=0).mean(axis=0), volume.row_step, volume.column_step])
    across, along, up = (int(np.abs(steps[:, axis]).argmax()) for axis in (1, 0, 2))
    hu = np.arange(-1024, 3072, dtype=np.float32)
    attenuation = np.maximum(hu + 1000, 0) + 1.5 * np.maximum(hu - 100, 0)
    total = attenuation[np.clip(volume.voxels, -1024, 3071) + 1024].transpose(along, up, across).sum(axis=0)
    total = total[::-1] if steps[up, 2] > 0 else total
    size = np.array(total.shape[::-1]) * np.linalg.norm(steps[[across, up]], axis=1) / PIXEL_MM
    picture = Image.fromarray(np.ascontiguousarray(total / total.max()))
    return picture.resize((round(size[0]), round(size[1])), Image.Resampling.BICUBIC)


@dataclass(frozen=True, eq=False)
class Projection:
    fold: int
    lateral: Image.Image


def read_projections(data: Path, folds: Collection[int], progress: Progress = silent) -> list[Projection]:
    """A side view of each CT in `data/scans.csv` that may be trained on, if there is such a table."""
    table = data / "scans.csv"
    rows = read_table(table, "ct", "use", "fold") if table.exists() else []
    rows = [
        row for row in rows if row["ct"] and row["use"].lower() == "train" and row.number("fold") in folds
    ]
    projections = []
    for n, row in enumerate(rows):
        progress("Projecting CT scans", n / len(rows))
        projections.append(Projection(int(row.number("fold")), side_view(read_volume(data / row["ct"]))))
    return projections
