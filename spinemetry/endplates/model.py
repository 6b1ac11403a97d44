"""The radiograph model: networks whose answers are averaged, and a quality classifier for each method."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from spinemetry.endplates.quality import Classifier
from spinemetry.endplates.result import Method
from spinemetry.errors import InputError
from spinemetry.landmarks.network import Network
from spinemetry.landmarks.storage import Arrays, nest, part, read_model, remembered, write_model

KIND = "radiograph"


@dataclass(frozen=True, eq=False)
class FilmModel:
    networks: tuple[Network, ...]
    classifiers: Mapping[Method, Classifier]
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Its `folds` lists, for each network, the fold that it never saw."""


def write_film_model(path: Path, model: FilmModel) -> None:
    arrays: Arrays = {}
    for i, network in enumerate(model.networks):
        arrays |= nest(f"network{i}", network.to_arrays())
    for method, classifier in model.classifiers.items():
        arrays |= nest(method, classifier.to_arrays())
    write_model(path, KIND, arrays, model.provenance)


@remembered
def read_film_model(path: Path) -> FilmModel:
    arrays, provenance = read_model(path, KIND)
    count = max(1, sum(name.endswith("/layers") for name in arrays))
    try:
        networks = tuple(Network.from_arrays(part(f"network{i}", arrays)) for i in range(count))
        classifiers = {method: Classifier.from_arrays(part(method, arrays)) for method in get_args(Method)}
    except KeyError as error:
        raise InputError(f"{path}: the model lacks its part {error}") from error
    return FilmModel(networks, classifiers, provenance)
