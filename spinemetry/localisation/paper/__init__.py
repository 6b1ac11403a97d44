"""Localisation as in Bromiley et al. 2016: regression-voting forests on a coronal and a sagittal picture."""

from spinemetry.localisation.paper.model import ForestModel
from spinemetry.localisation.paper.pipeline import locate_with_forests

__all__ = ["ForestModel", "locate_with_forests"]
