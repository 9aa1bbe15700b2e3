"""optuna-dashboard for one run, on loopback and read-only."""

import errno
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from time import sleep
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from optuna_dashboard import wsgi  # type: ignore[import-untyped]

from tabmixer.errors import InputError
from tabmixer.report.dashboard.served import ReadableStorage, patch_page, patch_script
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.study_file import StudyFile, runs_near

_HOST = "127.0.0.1"
_WAIT_SECONDS = 0.25
_READ_ONLY = "tabmixer dashboard is read-only, because the study is the search's only record."


class Dashboard(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 64

    @property
    def address(self) -> str:
        return f"http://{_HOST}:{self.server_port}/"

    def server_bind(self) -> None:
        # The inherited method looks the host's name up, which can reach a name server.
        TCPServer.server_bind(self)
        self.server_name, self.server_port = _HOST, self.server_address[1]
        self.setup_environ()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A closed tab is no error.
            super().handle_error(request, client_address)


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The page asks for news every few seconds."""


@contextmanager
def open_dashboard(path: Path, port: int, note: Callable[[str], None]) -> Iterator[Dashboard]:
    """A server that is listening and ready for `serve_forever`. Port 0 takes any free one."""
    with _listen(port) as server:
        _wait_for_study(folder := RunFolder(path), note)
        study, title = StudyFile(folder, ReadableStorage), "/".join(path.resolve().parts[1:][-2:])
        assert isinstance(study.storage, ReadableStorage)
        study.storage.title = title
        study.storage.run_directory = folder
        server.set_app(partial(_respond, wsgi(study.storage), study.storage, study.id))
        yield server


def _wait_for_study(folder: RunFolder, note: Callable[[str], None]) -> None:
    """A search reads its data before it makes its folder. A path that is plainly a slip is not waited for."""
    if folder.study.exists() or folder.path.is_file() or runs_near(folder.path):
        return
    note(f"Waiting for a search to write {folder.study} (Ctrl-C ends it)")
    while not folder.study.exists():
        sleep(_WAIT_SECONDS)


def _listen(port: int) -> Dashboard:
    try:
        return Dashboard((_HOST, port), _QuietHandler)
    except OSError as error:
        cause = "it is taken, perhaps by another dashboard" if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(
            f"cannot listen on port {port} of {_HOST}: {cause}. Choose another with --port; 0 takes any free one."
        ) from None


def _respond(
    dashboard: WSGIApplication,
    storage: ReadableStorage,
    study_id: int,
    request: WSGIEnvironment,
    start_response: StartResponse,
) -> Iterable[bytes]:
    # The page has buttons that rename or delete the study and end running trials.
    if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
        start_response("403 Forbidden", [("Content-Type", "application/json")])
        return [json.dumps({"reason": _READ_ONLY}).encode()]
    if request["PATH_INFO"] == "/":
        start_response("302 Found", [("Location", f"/dashboard/studies/{study_id}")])
        return []
    if request["PATH_INFO"] == "/api/tabmixer/result":
        start_response("200 OK", [("Content-Type", "application/json"), ("Cache-Control", "no-store")])
        return [json.dumps(storage.read_result(study_id)).encode()]
    if request["PATH_INFO"].startswith("/dashboard"):
        return _edited(dashboard, request, start_response, partial(patch_page, title=storage.title))
    if request["PATH_INFO"] == "/static/bundle.js":
        return _edited(dashboard, request, start_response, patch_script)
    return dashboard(request, start_response)


def _edited(
    dashboard: WSGIApplication, request: WSGIEnvironment, start_response: StartResponse, edit: Callable[[bytes], bytes]
) -> Iterable[bytes]:
    """Asks for the whole file, uncompressed, and drops the headers that describe it as it is on disk."""

    def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
        kept = [pair for pair in headers if pair[0].lower() not in ("content-length", "etag", "last-modified")]
        return start_response(status, kept, *error)

    dropped = "HTTP_IF_", "HTTP_RANGE", "wsgi.file_wrapper"
    whole = {key: value for key, value in request.items() if not key.startswith(dropped)}
    body: Any = dashboard(whole | {"HTTP_ACCEPT_ENCODING": "identity"}, start)
    try:
        return [edit(b"".join(body))]
    finally:
        if hasattr(body, "close"):
            body.close()
