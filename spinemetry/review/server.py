"""The web application and its server, for one person's browser on this computer.

Every address begins with a token, so that other users of the computer can't open it. A cookie would be sent
to every other server on the loopback address too.
"""

import hashlib
import re
import secrets
from base64 import b64encode
from collections.abc import Callable
from hmac import compare_digest

from flask import Flask, Response, abort, redirect, request, url_for
from waitress.server import BaseWSGIServer, TcpWSGIServer
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response as AnyResponse

from spinemetry.errors import InputError
from spinemetry.reports import cobb_course, cobb_marks, heights_table, index_page, page
from spinemetry.reports.zooming import ZOOMING
from spinemetry.review import case_view, list_views
from spinemetry.review.listing import CaseList
from spinemetry.review.rendering import text_response

HOST = "127.0.0.1"
LARGEST_REQUEST = 100_000

SHARED = {
    "shared.css": (
        "text/css",
        "".join(m.STYLE for m in (page, index_page, heights_table, cobb_marks, cobb_course)),
    ),
    "shared.js": ("text/javascript", f"{page.COPYING}{ZOOMING}export {{Zoom, follow}};\n"),
}
"""What the static pages hold inside them."""
_POLICY = (
    "default-src 'none'; script-src 'self'{}; style-src 'self' 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def create_app(cases: CaseList, reader: str, on_decision: Callable[[], None]) -> Flask:
    """`config["TOKEN"]` begins every address, and `config["TICKET"]` leads there once."""
    token = secrets.token_urlsafe(24)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(
        TOKEN=token, TICKET=secrets.token_urlsafe(24), READER=reader, LISTING=cases, ON_DECISION=on_decision
    )
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.register_blueprint(list_views.blueprint, url_prefix=f"/{token}")
    app.register_blueprint(case_view.blueprint, url_prefix=f"/{token}/case/<name>")

    @app.before_request
    def admit() -> AnyResponse | None:
        own = [f"{name}:{request.environ['SERVER_PORT']}" for name in (HOST, "localhost")]
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
        followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Host") not in own:
            abort(403, "The reading page answers only at the address that it printed.")
        if origin not in (None, f"http://{request.host}") or not (
            site in ("none", "same-origin") or followed_link
        ):
            abort(403, "The reading page doesn't answer other sites.")
        given = request.path.split("/")[1].encode()
        if (ticket := app.config["TICKET"]) and compare_digest(given, ticket.encode()):
            app.config["TICKET"] = None
            return redirect(url_for("lists.worklist"))
        if not compare_digest(given, token.encode()):
            abort(403, "Open the whole address that `spinemetry review` printed. It is new at each start.")
        return None

    @app.get(f"/{token}/static/<any({', '.join(map(repr, SHARED))}):name>")
    def shared(name: str) -> Response:
        kind, text = SHARED[name]
        return Response(text, mimetype=kind)

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Response:
        return text_response(str(error.description), "plain", error.code)

    @app.errorhandler(InputError)
    def wrong(error: InputError) -> Response:
        return text_response(str(error), "plain", 400)

    @app.errorhandler(OSError)
    def failed(error: OSError) -> Response:
        return text_response(f"{error.filename}: {error.strerror}", "plain", 500)

    app.after_request(_guarded)
    return app


def _guarded(response: Response) -> Response:
    """No patient's data stays in the browser's cache, and no script runs but ours."""
    own_script = ""
    if request.endpoint == "case.report" and (
        script := re.search("<script[^>]*>(.*?)</script>", response.get_data(True), re.S)
    ):
        own_script = f" 'sha256-{b64encode(hashlib.sha256(script[1].encode()).digest()).decode()}'"
    response.headers.update(
        {
            "Content-Security-Policy": _POLICY.format(own_script),
            "Cache-Control": "private, max-age=86400"
            if request.endpoint in ("static", "shared")
            else "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Resource-Policy": "same-origin",
        }
    )
    return response


def create_server(app: Flask, port: int = 0) -> BaseWSGIServer:
    """Already listening, on a free port unless one is given. Its `run` serves until interrupted."""
    try:
        return TcpWSGIServer(app, host=HOST, port=port, threads=8, max_request_body_size=LARGEST_REQUEST)
    except OSError as error:
        raise InputError(f"Port {port}: {error.strerror}. Choose another, or leave --port out.") from error
