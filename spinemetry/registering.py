"""Register two images by their fuzzy overlap."""

from typing import get_args

import SimpleITK as sitk

from spinemetry.progress import Progress, silent
from spinemetry.registration import alignment
from spinemetry.registration.files import Source, itk_transform, read_pair
from spinemetry.registration.measures import measure_named
from spinemetry.registration.transforms import Kind


def register(
    fixed: Source,
    moving: Source,
    *,
    metric: str = "cfji",
    transform: Kind = "similarity",
    alpha: float = 0.5,
    sigma: float = 1.0,
    progress: Progress = silent,
) -> sitk.Transform:
    """The transform from fixed to moving points. Both images are 2D or both 3D, as files or in SimpleITK."""
    if transform not in get_args(Kind):
        raise ValueError(f"the transform is 'rigid' or 'similarity', not {transform!r}")
    measure = measure_named(metric, alpha, sigma)
    found, _ = alignment.register(*read_pair(fixed, moving), measure, transform, progress)
    return itk_transform(found, transform)
