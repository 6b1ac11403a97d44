"""The page of one case, its pixels, and the decisions that it sends."""

from flask import Blueprint, Response, abort, current_app, request, url_for

from spinemetry.cases.deciding import LONGEST_NOTE, record
from spinemetry.cases.decision_wording import decision_sentence
from spinemetry.cases.decisions import Referral, Undo
from spinemetry.cases.stored_case import StoredCase, open_case
from spinemetry.errors import InputError
from spinemetry.reports import case_page
from spinemetry.reports.index_page import look_of
from spinemetry.reports.page import identity
from spinemetry.review import ct_panes, ct_reading, film_reading
from spinemetry.review.listing import listing, patient_key
from spinemetry.review.query import Query
from spinemetry.review.rendering import rendered, text_response

blueprint = Blueprint("case", __name__)


@blueprint.get("/")
def page(name: str) -> Response:
    folder, query = listing().folder_of(name), Query.of(request.args)
    case, _, stand_in = case_page.for_showing(folder)
    content = (ct_reading if case.kind == "ct" else film_reading).content(case.result, folder)
    content["settings"] |= {
        "version": case.version,
        "address": url_for(".page", name=name) + query.text,
        "decisions": url_for(".decide", name=name),
    }
    scan, own = case.result.scan, listing().read(name)
    studies = listing().studies_of([own]).get(patient_key(own), []) if own else []
    return rendered(
        f"{case.kind}.html",
        case=case,
        query=query,
        identity=identity(scan, None if scan.patient_id else case.source),
        stand_in=stand_in,
        longest_note=LONGEST_NOTE,
        decisions=[(made.id, decision_sentence(made, case.result)) for made in reversed(case.standing)],
        studies=[(row, look_of(row)[1]) for row in studies if row.case != name],
        **content,
    )


@blueprint.get("/pixels/<stack>")
def pixels(name: str, stack: str) -> Response:
    folder = listing().folder_of(name)
    stacks = film_reading.stacks(folder) or ct_panes.stacks(folder)
    if stack not in stacks:
        abort(404, "This case has no such images.")
    return Response(stacks[stack].codes.tobytes(), mimetype="application/octet-stream")


@blueprint.get("/report")
def report(name: str) -> Response:
    return text_response(case_page.case_page(listing().folder_of(name), links=False))


@blueprint.post("/decisions")
def decide(name: str) -> Response:
    """Answers only once the decision is on the disk, and then with its sentence."""
    folder, sent = listing().folder_of(name), request.get_json()
    case = open_case(folder)
    try:
        choices = _choices(case, sent)
        reader, note = sent["reader"], sent.get("note", "")
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        abort(400, f"That is no decision: {error!r}")
    decision = record(folder, reader, note=note, version=sent.get("version"), **choices)
    listing().read(name)
    current_app.config["ON_DECISION"]()
    words = ""
    for undo in decision.each(Undo):
        words, decision = "undid ", next(made for made in case.decisions if made.id == undo.decision)
    return text_response(words + decision_sentence(decision, case.result), "plain")


def _choices(case: StoredCase, sent: dict) -> dict:
    match sent["action"]:
        case "undo":
            return {"undo": sent.get("id", True)}
        case "refer":
            return {"referred": True}
        case "unrefer":
            referrals = [decision.id for decision in case.standing if decision.has(Referral)]
            if not referrals:
                raise InputError("Someone has already taken that referral back.")
            return {"undo": referrals[-1]}
        case "note":
            return {}
    if case.kind == "ct":
        return ct_reading.choices(case.result, sent)
    return film_reading.choices(case.result, case.folder, sent)
