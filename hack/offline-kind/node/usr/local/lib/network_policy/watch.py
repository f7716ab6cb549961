"""Follows a kind of object on the API server, with the kubelet's credentials."""

import http.client
import json
import re
import socket
import ssl
import threading
import time
from pathlib import Path
from typing import Any


def get(path: str) -> http.client.HTTPResponse:
    (server,) = re.findall(r"server: https://(\S+)", Path("/etc/kubernetes/kubelet.conf").read_text())
    context = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
    # Python's strict mode wants extensions that kubeadm's certificates lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain("/var/lib/kubelet/pki/kubelet-client-current.pem")
    connection = http.client.HTTPSConnection(server, context=context, timeout=3)
    connection.connect()
    # A node that was cut off must notice within seconds, or its new pods would wait for their rules.
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT):
        connection.sock.setsockopt(socket.IPPROTO_TCP, option, 2)
    connection.sock.settimeout(3600)
    connection.request("GET", path)
    return connection.getresponse()


class Watch:
    def __init__(self, path: str, changed: threading.Event) -> None:
        self.objects: dict[str, Any] = {}
        self.is_listed = threading.Event()
        threading.Thread(target=self.follow, args=(path, changed), daemon=True).start()

    def items(self) -> list[Any]:
        return list(self.objects.values())

    def follow(self, path: str, changed: threading.Event) -> None:
        while True:
            try:
                self.list_and_watch(path, changed)
            except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
                print(f"{path}: {error!r}", flush=True)
                time.sleep(0.5)

    def list_and_watch(self, path: str, changed: threading.Event) -> None:
        with get(path) as reply:
            listed = json.load(reply)
        self.objects = {item["metadata"]["uid"]: item for item in listed["items"]}
        self.is_listed.set()
        changed.set()
        with get(f"{path}?watch=1&resourceVersion={listed['metadata']['resourceVersion']}") as events:
            for event in map(json.loads, events):
                uid = event["object"]["metadata"]["uid"]
                if event["type"] == "DELETED":
                    self.objects.pop(uid, None)
                else:
                    self.objects[uid] = event["object"]
                changed.set()
