"""The worklist, the nurse's list and the audit."""

import math
from dataclasses import dataclass, replace
from html import escape
from typing import get_args

from flask import Blueprint, Response, redirect, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from spinemetry.reports import liaison
from spinemetry.reports.index_page import HEADINGS, VERDICTS, look_of, verdict_counts, worklist_html
from spinemetry.reports.page import plural
from spinemetry.reports.worklist import Row
from spinemetry.result import Status
from spinemetry.review.listing import listing, patient_key
from spinemetry.review.query import SORTS, Query
from spinemetry.review.rendering import rendered, text_response

blueprint = Blueprint("lists", __name__)

ROWS_PER_PAGE, MOST_EARLIER = 100, 3


@dataclass(frozen=True)
class Page:
    """The part of a long list that the request asks for."""

    items: list
    number: int
    count: int


def _page_of(items: list) -> Page:
    count = max(math.ceil(len(items) / ROWS_PER_PAGE), 1)
    number = min(max(request.args.get("page", 1, int), 1), count)
    return Page(items[(number - 1) * ROWS_PER_PAGE : number * ROWS_PER_PAGE], number, count)


def _share(some: list, every: list, noun: str, query: Query) -> str:
    """Says what was asked for, so that a printed list can't pass for the whole."""
    terms = ", ".join(f"{name} {value}" for name, value in query.given.items() if name != "sort")
    whole = plural(len(every), noun)
    return f"{len(some):,} of {whole} ({terms})" if terms else whole


@blueprint.get("/")
def worklist() -> Response:
    query, every = Query.of(request.args), listing().rows()
    rows = query.ordered(filter(query.admits, every))
    page = _page_of(rows)
    studies = listing().studies_of(page.items)
    lines = (
        worklist_html(row, _address(row) + query.text, _earlier(row, studies.get(patient_key(row), [])))
        for row in map(listing().current, page.items)
    )
    return rendered(
        "worklist.html",
        query=query,
        page=page,
        share=_share(rows, every, "case", query),
        waiting=sum(map(query.awaits_reading, rows)),
        counts=verdict_counts(rows),
        verdicts={"": "any", **{verdict: words for verdict, (_, words) in VERDICTS.items()}},
        statuses={"": "any", **{status: status for status in get_args(Status)}},
        headings=zip(HEADINGS, ["", *SORTS], strict=True),
        lines="".join(lines),
    )


@blueprint.get("/next")
def next_case() -> AnyResponse:
    """A script asks for the address as text, since it may already have the page."""
    query = Query.of(request.args)
    row = listing().next_unread(request.args.get("after", ""), query)
    address = (_address(row) if row else url_for(".worklist")) + query.text
    return (
        text_response(address, "plain")
        if request.accept_mimetypes.best == "text/plain"
        else redirect(address)
    )


def _address(row: Row) -> str:
    return url_for("case.page", name=row.case)


def _earlier(row: Row, studies: list[Row]) -> str:
    """Links to the patient's studies before this one, for its row."""
    earlier = [other for other in studies if other.study_date < row.study_date]
    links = [(_address(other), look_of(other)[1], other.study_date or "undated") for other in earlier]
    if len(links) > MOST_EARLIER:
        every = url_for(".worklist", patient=row.patient_id, sort="-date")
        links[MOST_EARLIER:] = [(every, "All of this patient's studies", "all")]
    text = ", ".join('<a href="{}" title="{}">{}</a>'.format(*map(escape, link)) for link in links)
    return text and f'<div class="note">Earlier: {text}</div>'


@blueprint.get("/referrals")
def referrals() -> Response:
    query, rows = Query.of(request.args), listing().rows()
    confirmed, every = {row.case: row for row in rows if row.confirmed}, liaison.referrals(rows)
    finding = replace(query, status="")  # a patient's status needn't be that of their latest study
    wanted = [
        each for each in every if finding.admits(confirmed[each.case]) and query.status in ("", each.status)
    ]

    def referred_in(patient: liaison.ConfirmedPatient) -> str:
        """The case that holds the patient's latest referral."""
        cases = [patient.case, *filter(confirmed.__contains__, patient.other_cases.split())]
        return max(cases, key=lambda case: confirmed[case].referred_at)

    return rendered(
        "referrals.html",
        query=query,
        page=_page_of(wanted),
        share=_share(wanted, every, "patient", query),
        waiting=sum(each.status != "referred" for each in every),
        referred_in=referred_in,
    )


@blueprint.get("/referrals.csv")
def referrals_csv() -> Response:
    response = text_response(liaison.referrals_csv(listing().rows(exact=True)), "csv")
    response.headers["Content-Disposition"] = "attachment; filename=referrals.csv"
    return response


@blueprint.get("/audit")
def audit() -> Response:
    return rendered("audit.html", months=liaison.monthly_audit(listing().rows(exact=True)))
