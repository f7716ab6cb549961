"""Stands in for the nodes of a bare API server. No container runs.

- Three Nodes are Ready, named and labelled as kind's are.
- A pod is bound, reported Running and Ready, and removed once it is deleted. It gets no IP address.
- A Service answers HTTP at its loopback address: 200 if it selects a Ready pod, and 503 if not. The header
  `x-requests` counts the requests that the Service has had.
- Port forwarding over WebSocket, as breakfix's client speaks it, leads to the local server.

Usage: stand_in.py CLUSTER_NAME CERTIFICATES_FOLDER API_PORT SERVER_PORT
"""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import queue
import select
import selectors
import socket
import ssl
import struct
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CLUSTER, FOLDER, API_PORT, SERVER_PORT = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
AS_ADMIN = ssl.create_default_context(cafile=f"{FOLDER}/ca.crt")
AS_ADMIN.load_cert_chain(f"{FOLDER}/admin.crt", f"{FOLDER}/admin.key")
# Python 3.13 asks for certificate extensions that openssl's defaults leave out.
AS_ADMIN.verify_flags &= ~ssl.VERIFY_X509_STRICT
WORKERS = itertools.cycle([f"{CLUSTER}-worker", f"{CLUSTER}-worker2"])
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
BINARY, CLOSE = 2, 8

Object = dict[str, Any]
# By namespace, and then by UID.
Index = defaultdict[str, dict[str, Object]]
pods: Index = defaultdict(dict)
services: Index = defaultdict(dict)
# By the Service's UID.
listeners: dict[str, list[socket.socket]] = {}
requests_seen: Counter[str] = Counter()
apps = selectors.DefaultSelector()
# A thread works through each queue. A pod's events all go to one, and so stay in order.
pod_queues: list[queue.SimpleQueue[Object]] = [queue.SimpleQueue() for _ in range(8)]


def connect() -> HTTPSConnection:
    return HTTPSConnection("127.0.0.1", API_PORT, context=AS_ADMIN)


def write(api: HTTPSConnection, method: str, path: str, body: Object) -> None:
    """An object that has gone or changed meanwhile is no failure, since its next event follows."""
    media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    request = (method, f"/api/v1/{path}", json.dumps(body), {"content-type": media})
    try:
        api.request(*request)
        reply = api.getresponse()
    except OSError:
        # The API server closes a connection that has been idle. The next request opens another.
        api.close()
        api.request(*request)
        reply = api.getresponse()
    text = reply.read().decode()
    if reply.status >= 300 and reply.status not in (404, 409):
        print(method, path, text, file=sys.stderr)


def watch(resource: str, known: Index, handle: Callable[[Object, bool], None]) -> None:
    while True:
        with contextlib.closing(connect()) as api:
            api.request("GET", f"/api/v1/{resource}")
            listed = json.load(api.getresponse())
            api.request("GET", f"/api/v1/{resource}?watch=true&resourceVersion={listed['metadata']['resourceVersion']}")
            uids = {found["metadata"]["uid"] for found in listed["items"]}
            gone = [found for beside in [*known.values()] for uid, found in beside.items() if uid not in uids]
            events = itertools.chain(
                ({"type": "DELETED", "object": found} for found in gone),
                ({"type": "ADDED", "object": found} for found in listed["items"]),
                map(json.loads, api.getresponse()),
            )
            for event in itertools.takewhile(lambda event: event["type"] != "ERROR", events):
                found, is_gone = event["object"], event["type"] == "DELETED"
                beside, uid = known[found["metadata"]["namespace"]], found["metadata"]["uid"]
                beside[uid] = found
                handle(found, is_gone)
                if is_gone:
                    del beside[uid]


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def condition(name: str, holds: bool) -> Object:
    return {"type": name, "status": str(holds), "lastTransitionTime": now()}


def holds(pod: Object, name: str) -> bool:
    return any(found["type"] == name and found["status"] == "True" for found in pod["status"].get("conditions", []))


def register_node(role: str, label: Object, kubelet_port: int) -> None:
    name, room = f"{CLUSTER}-{role}", {"cpu": "8", "memory": "16Gi", "pods": "110"}
    status = {
        "conditions": [condition("Ready", True)],
        "capacity": room,
        "allocatable": room,
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
    }
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **label}}
    write(connect(), "POST", "nodes", {"metadata": metadata, "status": status})


def queue_pod(pod: Object, is_gone: bool) -> None:
    if not is_gone:
        pod_queues[hash(pod["metadata"]["uid"]) % len(pod_queues)].put(pod)


def run_pods(waiting: queue.SimpleQueue[Object]) -> None:
    api = connect()
    while True:
        run_pod(api, waiting.get())


def run_pod(api: HTTPSConnection, pod: Object) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    path = f"namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    is_ready = all(holds(pod, gate["conditionType"]) for gate in spec.get("readinessGates", []))
    if "deletionTimestamp" in metadata:
        write(api, "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
    elif "nodeName" not in spec:
        binding = {"metadata": {"name": metadata["name"]}, "target": {"name": next(WORKERS)}}
        write(api, "POST", f"{path}/binding", binding)
    elif pod["status"]["phase"] == "Pending":
        running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now()}}}
        status = {
            "phase": "Running",
            "startTime": now(),
            "conditions": [condition("ContainersReady", True), condition("Ready", is_ready)],
            "containerStatuses": [
                {"name": container["name"], "image": container["image"], "imageID": "", **running}
                for container in spec["containers"]
            ],
        }
        write(api, "PATCH", f"{path}/status", {"status": status})
    elif is_ready != holds(pod, "Ready"):
        write(api, "PATCH", f"{path}/status", {"status": {"conditions": [condition("Ready", is_ready)]}})


def route_service(service: Object, is_gone: bool) -> None:
    """Serves the ports that a Service has at first, but none that would need root."""
    uid, address = service["metadata"]["uid"], service["spec"].get("clusterIP", "")
    if is_gone:
        for listener in listeners.pop(uid, []):
            apps.unregister(listener)
            listener.close()
    elif uid not in listeners and address.startswith("127."):
        ports = {port["port"] for port in service["spec"]["ports"] if port["port"] >= 1024}
        listeners[uid] = [socket.create_server((address, port)) for port in ports]
        for listener in listeners[uid]:
            # The kernel holds a connection back until its request has come, so that an answer never waits.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 60)
            listener.setblocking(False)
            apps.register(listener, selectors.EVENT_READ, (listener, service))


def has_a_ready_pod(service: Object) -> bool:
    namespace, uid = service["metadata"]["namespace"], service["metadata"]["uid"]
    selector = services[namespace].get(uid, service)["spec"].get("selector", {}).items()
    beside = [*pods[namespace].values()]
    return any(selector <= pod["metadata"].get("labels", {}).items() and holds(pod, "Ready") for pod in beside)


def serve_apps() -> None:
    """On bare sockets, since benches/at_once.py brings thousands of connections a second."""
    while True:
        for key, _ in apps.select():
            listener, service = key.data
            with contextlib.suppress(OSError), listener.accept()[0] as client:
                client.recv(65_536, socket.MSG_DONTWAIT)
                uid = service["metadata"]["uid"]
                requests_seen[uid] += 1
                status = "200 OK" if has_a_ready_pod(service) else "503 Service Unavailable"
                headers = f"x-requests: {requests_seen[uid]}\r\ncontent-length: 0\r\nconnection: close"
                client.sendall(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode())


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self) -> None:
        """Without the reverse DNS query that HTTPServer makes."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


class Kubelet(BaseHTTPRequestHandler):
    """A WebSocket message starts with its channel: 0 for data, 1 for errors. Each channel opens with the port."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        key = self.headers["sec-websocket-key"]
        if not key or not self.path.startswith("/portForward/breakfix-system/"):
            self.send_response(404)
            self.send_header("content-length", "0")
            self.end_headers()
            return
        self.close_connection = True
        self.send_response(101)
        self.send_header("connection", "Upgrade")
        self.send_header("upgrade", "websocket")
        self.send_header("sec-websocket-protocol", "v4.channel.k8s.io")
        accept = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
        self.send_header("sec-websocket-accept", base64.b64encode(accept).decode())
        self.end_headers()
        for channel in (0, 1):
            self.send_frame(BINARY, struct.pack("<BH", channel, int(self.path.rpartition("=")[2])))
        with socket.create_connection(("127.0.0.1", SERVER_PORT)) as server:
            self.relay(server)

    def relay(self, server: socket.socket) -> None:
        """In one thread, since a TLS socket may not be read and written at once."""
        while True:
            if self.connection.pending() or server not in select.select([self.connection, server], [], [])[0]:
                opcode, payload = self.read_frame()
                if opcode == CLOSE:
                    break
                if opcode == BINARY:
                    server.sendall(payload[1:])
            elif data := server.recv(60_000):
                self.send_frame(BINARY, b"\0" + data)
            else:
                break
        self.send_frame(CLOSE, b"")

    def send_frame(self, opcode: int, payload: bytes) -> None:
        size = bytes([len(payload)]) if len(payload) < 126 else struct.pack(">BH", 126, len(payload))
        self.connection.sendall(bytes([0x80 | opcode]) + size + payload)

    def read_frame(self) -> tuple[int, bytes]:
        first, second = self.read(2)
        size = second & 0x7F
        if size >= 126:
            size = int.from_bytes(self.read(2 if size == 126 else 8))
        mask = self.read(4)
        return first & 0x0F, bytes(a ^ b for a, b in zip(self.read(size), itertools.cycle(mask)))

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            more = self.connection.recv(size - len(data))
            if not more:
                raise ConnectionResetError
            data += more
        return data


def stop(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main() -> None:
    threading.excepthook = stop
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{FOLDER}/serving.crt", f"{FOLDER}/serving.key")
    kubelet = Listener(("127.0.0.1", 0), Kubelet)
    kubelet.socket = tls.wrap_socket(kubelet.socket, server_side=True, do_handshake_on_connect=False)
    port = kubelet.socket.getsockname()[1]
    register_node("control-plane", {"node-role.kubernetes.io/control-plane": ""}, port)
    for role in ("worker", "worker2"):
        register_node(role, {"breakfix.dev/expendable": "true"}, port)
    for waiting in pod_queues:
        in_background(run_pods, waiting)
    in_background(serve_apps)
    in_background(watch, "pods", pods, queue_pod)
    in_background(watch, "services", services, route_service)
    kubelet.serve_forever()


if __name__ == "__main__":
    main()
