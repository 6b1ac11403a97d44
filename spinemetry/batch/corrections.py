"""`--anchor` and `--end-vertebrae` correct one case. They are stored as decisions, so that they last."""

import getpass
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from spinemetry.cases.result_file import document_as_read
from spinemetry.cases.storage import write_result
from spinemetry.options import CobbOptions, ScreenOptions

if TYPE_CHECKING:
    from spinemetry.cases.decisions import Outline
    from spinemetry.cases.stored_case import StoredCase
    from spinemetry.fractures.result import Screening

Anchored: TypeAlias = "Callable[[tuple[int, str]], Screening]"
"""Screens a case's scan again, with an anchor."""
Options = TypeVar("Options", ScreenOptions, CobbOptions)
_FLAGS = {"anchor": "--anchor", "end_vertebrae": "--end-vertebrae"}
"""The anchor comes first, since end vertebrae may be given by the names that it sets."""


def corrections_in(options: ScreenOptions | CobbOptions) -> dict[str, Any]:
    """By their flags."""
    return {flag: value for name, flag in _FLAGS.items() if (value := getattr(options, name, None))}


def without_corrections(options: Options) -> Options:
    return replace(options, **{name: None for name in _FLAGS if hasattr(options, name)})  # type: ignore[arg-type]


def record_corrections(
    folder: Path, options: ScreenOptions | CobbOptions, anchored: "Anchored | None" = None
) -> None:
    """The same command run again records nothing, so it doesn't overrule what a reader has decided since."""
    from spinemetry.cases.deciding import record
    from spinemetry.cases.stored_case import open_case

    for flag, value in corrections_in(options).items():
        case = open_case(folder, priors=False)
        earlier = [decision.note for decision in case.standing if decision.note.startswith(flag)]
        note = f"{flag} {_as_typed(flag, value, case.kind)}"
        found = case.result.vertebrae if case.kind == "ct" else case.result.endplates
        if found and earlier[-1:] != [note]:
            change = {"levels": dict([value])} if flag == "--anchor" else {"end_vertebrae": value}
            added = _brought_in(case, value[0], value[1], anchored) if anchored else []
            record(folder, user_name(), note=note, changes=added, **change)


def _brought_in(case: "StoredCase", index: int, level: str, anchored: Anchored) -> "list[Outline]":
    """The bodies that were taken for the neck's or the sacrum's, and that the anchor shows not to be."""
    from spinemetry.cases.ct_choices import index_of
    from spinemetry.cases.decisions import Outline
    from spinemetry.cases.places import vertebra_at, vertebra_place
    from spinemetry.studies import vertebrae_beyond

    named = case.result.vertebrae[index_of(case.result, index)]
    if (as_measured := vertebra_at(case.measured, vertebra_place(case.result, named))) is None:
        return []
    screening = anchored((as_measured, level))
    return [
        Outline(vertebra_place(screening, v), v.level, v.outline_lps, v.reason, v.sign_odds)
        for v in vertebrae_beyond(screening, case.measured)
        if v in vertebrae_beyond(screening, case.result)
    ]


def show_corrections(folder: Path) -> None:
    """Scripts look for the effect of these options in `result.json`. It keeps what was measured too."""
    from spinemetry.cases.stored_case import open_case
    from spinemetry.reports.redrawing import redraw

    case = open_case(folder, priors=False)
    given = any(decision.note.startswith(tuple(_FLAGS.values())) for decision in case.standing)
    if given and not case.edited and "measured" not in case.document:
        write_result(folder, case.document | document_as_read(case.result, case.source))
    redraw(folder)


def _as_typed(flag: str, value: Any, kind: str) -> str:
    if flag == "--anchor":  # a CT's vertebrae are counted from 1, and a film's are numbered from 0
        return f"{value[0] + 1 if kind == 'ct' else value[0]}={value[1]}"
    pairs = value if isinstance(value[0], tuple) else [value]
    return f" {flag} ".join(f"{upper} {lower}" for upper, lower in pairs)


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        return "command line"
