"""Fetch one series, whole or not at all, by C-GET or C-MOVE."""

import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt, sop_class
from pynetdicom.events import Event

from spinemetry.batch.pacs.query import Series
from spinemetry.batch.pacs.server import SUCCESS, PacsError, Server, Unsupported
from spinemetry.errors import InputError
from spinemetry.imaging.limits import MAX_UNPACKED_BYTES, check_files

_GET = sop_class.StudyRootQueryRetrieveInformationModelGet  # type: ignore[attr-defined]
_MOVE = sop_class.StudyRootQueryRetrieveInformationModelMove  # type: ignore[attr-defined]
_NOT_AUTHORISED, _OUT_OF_RESOURCES = 0x0124, 0xA700
_KINDS = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MRImageStorage,
    uid.PositronEmissionTomographyImageStorage,
)
_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.ExplicitVRBigEndian,
    uid.JPEG2000,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)
"""Lossless first, since a server that converts takes the first that it can."""


@dataclass(frozen=True)
class Retrieval:
    method: str = "auto"
    """"get", "move", or "auto" for C-MOVE only where C-GET is refused."""
    listen_port: int = 11112
    """Where the PACS knows to send a move."""
    senders: tuple[str, ...] = ()
    """Hosts that may send a move, besides the one that was asked."""


class _Inbox:
    """Takes the images of one series, and nothing else."""

    def __init__(self, series: Series, folder: Path) -> None:
        self.series, self.folder = series, folder
        self.files: dict[str, Path] = {}
        self.size = 0
        self.error: OSError | None = None

    def receive(self, event: Event) -> int:
        image, content = event.dataset, event.encoded_dataset()
        if (image.get("StudyInstanceUID"), image.get("SeriesInstanceUID")) != (
            self.series.study_uid,
            self.series.uid,
        ):
            return _NOT_AUTHORISED
        self.size += len(content)
        if self.size > MAX_UNPACKED_BYTES:
            return _OUT_OF_RESOURCES
        path = self.files.get(image.SOPInstanceUID, self.folder / f"{len(self.files):06}.dcm")
        try:
            path.write_bytes(content)
        except OSError as error:
            self.error = OSError(error.errno, error.strerror, str(self.folder))
            return _OUT_OF_RESOURCES
        self.files[image.SOPInstanceUID] = path
        return SUCCESS


def retrieve(server: Server, series: Series, folder: Path, how: Retrieval) -> list[Path]:
    """Write a series into an empty folder."""
    check_files(server, series.images)
    inbox = _Inbox(series, folder)
    query = Dataset()
    query.QueryRetrieveLevel = "SERIES"
    query.StudyInstanceUID, query.SeriesInstanceUID = series.study_uid, series.uid
    refusal = None
    if how.method != "move":
        try:
            _check(server, inbox, _get(server, query, inbox))
            return list(inbox.files.values())
        except PacsError as error:
            if how.method == "get" or inbox.files:
                raise
            refusal = None if isinstance(error, Unsupported) else error
    try:
        _check(server, inbox, _move(server, query, inbox, how))
    except InputError as error:
        raise PacsError(f"{refusal}; by C-MOVE, {error}" if refusal else str(error)) from error
    return list(inbox.files.values())


def _check(server: Server, inbox: _Inbox, status: Dataset) -> None:
    if inbox.error:
        raise inbox.error
    if status.get("Status") != SUCCESS or status.get("NumberOfFailedSuboperations"):
        raise server.failure("a transfer", status)
    expected = max(inbox.series.images, status.get("NumberOfCompletedSuboperations") or 0, 1)
    if len(inbox.files) < expected:
        raise PacsError(f"{server}: sent only {len(inbox.files)} of {expected} images")


def _last(responses: Iterable[tuple[Dataset, Dataset | None]]) -> Dataset:
    return [Dataset(), *(status for status, _ in responses)][-1]


def _get(server: Server, query: Dataset, inbox: _Inbox) -> Dataset:
    with server.association(
        [build_context(_GET), *(build_context(kind, syntax) for kind in _KINDS for syntax in _SYNTAXES)],
        ext_neg=[build_role(kind, scp_role=True) for kind in _KINDS],
        evt_handlers=[(evt.EVT_C_STORE, inbox.receive)],
    ) as association:
        return _last(association.send_c_get(query, _GET))


def _move(server: Server, query: Dataset, inbox: _Inbox, how: Retrieval) -> Dataset:
    """Listen only meanwhile, only on the interface that faces the PACS, and only to it."""
    if server.tls and not server.tls.certificate:
        raise InputError(f"{server}: a move over TLS needs a certificate of our own")
    listener = server.entity()
    listener.require_called_aet = True
    for kind in _KINDS:
        listener.add_supported_context(kind, list(_SYNTAXES))

    with server.association([build_context(_MOVE)]) as association:
        try:
            senders = {association.acceptor.address}
            senders |= {str(found[4][0]) for host in how.senders for found in socket.getaddrinfo(host, None)}

            def receive(event: Event) -> int:
                if event.assoc.requestor.address not in senders:
                    return _NOT_AUTHORISED
                return inbox.receive(event)

            listener.start_server(
                (association.requestor.address, how.listen_port),
                block=False,
                ssl_context=server.tls.context(listening=True) if server.tls else None,
                evt_handlers=[(evt.EVT_C_STORE, receive)],
            )
        except OSError as error:
            raise PacsError(f"{server}: can't listen on port {how.listen_port}: {error.strerror}") from error
        # Some servers say nothing until a move has ended.
        association.dimse_timeout = association.network_timeout = server.timeout_s + inbox.series.images
        try:
            return _last(association.send_c_move(query, server.own_title, _MOVE))
        finally:
            listener.shutdown()
