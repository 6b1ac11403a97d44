"""`spinemetry review`."""

import argparse
import getpass
import logging
import signal
import sys
import threading
import webbrowser
from pathlib import Path

from spinemetry.cli.batch_options import path
from spinemetry.cli.terminal import say


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "review",
        help="confirm or dismiss a folder's results in the browser",
        description="Open a folder of results in the browser, to read, refer and audit its cases.",
    )
    parser.add_argument("folder", type=path, metavar="DIR", help="the --out of screen, cobb, pacs or demo")
    parser.add_argument(
        "--reader", metavar="NAME", help="whose decisions they are (default: your login name)"
    )
    parser.add_argument(
        "--port", type=_port, default=0, help="the port on this computer (default: a free one)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text} is not a number from 0 to 65535")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    return serve(arguments.folder, arguments.reader, arguments.port, not arguments.no_browser)


def serve(folder: Path, reader: str | None = None, port: int = 0, browser: bool = True) -> int:
    """Until interrupted."""
    from spinemetry.review.listing import CaseList
    from spinemetry.review.refreshing import Refresher
    from spinemetry.review.server import HOST, create_app, create_server

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    slow = threading.Timer(3, say, ["Reading the cases. The first time takes longest.", sys.stderr])
    slow.start()
    try:
        cases = CaseList(folder)
    finally:
        slow.cancel()
    refresher = Refresher(cases.out)
    app = create_app(cases, reader or getpass.getuser(), refresher.request)
    server = create_server(app, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with refresher:
        root = f"http://{HOST}:{server.effective_port}"
        say(f"{root}/{app.config['TOKEN']}/")
        say("The reading page is at that address. Each decision is saved at once. Press Ctrl+C to stop.")
        if browser:  # other users can see a command line, so the browser's has a ticket that works once
            threading.Thread(
                target=webbrowser.open, args=[f"{root}/{app.config['TICKET']}"], daemon=True
            ).start()
        server.run()
    return 0
