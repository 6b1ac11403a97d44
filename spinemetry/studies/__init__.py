"""A study of several series: which of them are screened, and how their results become one."""

from spinemetry.studies.merging import merged, part_and_index, shows_more, vertebrae_beyond

__all__ = ["merged", "part_and_index", "shows_more", "vertebrae_beyond"]
