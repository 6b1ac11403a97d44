"""An Orthanc of a test's own, reached on loopback."""

import io
import json
import shutil
import socket
import subprocess
import urllib.request

from batch_tasks import wait_until

PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Orthanc:
    def __init__(self, folder, modality=(), **settings):
        self.port, self.move_port, self._http_port = free_port(), free_port(), free_port()
        folder.mkdir()
        self._settings = folder / "orthanc.json"
        known = {"AET": "SPINEMETRY", "Host": "127.0.0.1", "Port": self.move_port, **dict(modality)}
        defaults = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "SyncStorageArea": False,
            "HttpPort": self._http_port,
            "DicomPort": self.port,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomModalities": {"spinemetry": known},
        }
        self._settings.write_text(json.dumps(defaults | settings))
        self.start()

    def start(self):
        self._process = subprocess.Popen([PROGRAM, self._settings], stderr=subprocess.DEVNULL)
        wait_until(self._is_up)

    def _is_up(self):
        assert self._process.poll() is None, "Orthanc didn't start"
        try:
            return self.ask("system")
        except OSError:
            return False

    def kill(self):
        self._process.kill()
        self._process.wait()

    def ask(self, path, body=None, method=None):
        request = urllib.request.Request(f"http://127.0.0.1:{self._http_port}/{path}", body, method=method)
        request.add_header("Content-Type", "application/dicom")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def add(self, datasets):
        for dataset in datasets:
            dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
            self.ask("instances", file.getvalue())

    def reports(self):
        """Every series that isn't a scan."""
        return [
            s
            for s in self.ask("series?expand")
            if "Spinemetry" in s["MainDicomTags"].get("SeriesDescription", "")
        ]
