"""Many episodes at once on one server, on the bare API server of hack/with-api-server.

Usage: EPISODES_MAX=10000 hack/with-api-server BREAKFIX_BINARY python3 benches/at_once.py

    for each level:  reset up to the level -> rest -> every agent observes and steps
    at the last:     every agent submits, and four in five repair first -> wait until nothing is left

BENCH_AT_ONCE is the last level, 500 by default. BENCH_TURN is the seconds that an agent has for a turn, 10 by default.
It prints two tables, and fails on a wrong grade, an object that is left, a failed request or a missed target.
"""

import contextlib
import json
import math
import os
import subprocess
import sys
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, TypeVar

AT_ONCE = int(os.environ.get("BENCH_AT_ONCE", "500"))
LEVELS = sorted({math.ceil(AT_ONCE / divisor) for divisor in (10, 4, 2, 1)})
RESETS_AT_ONCE = 25
# In seconds. An agent takes one turn in this time, about as a language model does.
TURN = float(os.environ.get("BENCH_TURN", "10"))
REST = 3
CLEAN_UP_LIMIT = 600
SENDINGS = 5

# What the prober sends to each app in a second, when nothing holds it up.
PROBE_RATE = 4
MIN_PROBE_SHARE = 0.95
# In seconds, for the 95th percentile of observations and of steps.
MAX_LATENCY = 1
# The chart's limit on the server's memory.
MAX_MEBIBYTES = 512

SYSTEM_NAMESPACE = "breakfix-system"
SCENARIO = "at-once"
APP_PORT = 8080
PROCESSES = {
    "server": "Server",
    "kube-apiserver": "API server",
    "etcd": "etcd",
    "kube-controller-manager": "Controller manager",
    "stand-in": "Stand-in",
    "benchmark": "Benchmark",
}

Object = dict[str, Any]
Result = TypeVar("Result")


class Failed(Exception):
    """The benchmark cannot go on."""


@dataclass(frozen=True)
class Episode:
    path: str
    token: str
    app_address: str
    gets_repaired: bool


@dataclass
class Phase:
    """What was measured while the agents all did one thing."""

    name: str
    seconds: float = 0
    # By process, and under "idle" what no process on the machine used.
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    # The peak of its resident memory.
    server_mebibytes: float = 0
    server_files: int = 0
    # In seconds, by the kind of request.
    latencies: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)

    def call(self, kind: str, path: str, token: str, body: Object | None = None) -> Object:
        """Sends again after a failure that may pass, as a client would. Each is an error, and adds to the latency."""
        headers = {"authorization": f"Bearer {token}", "idempotency-key": str(uuid.uuid4())}
        began = time.monotonic()
        for _ in range(SENDINGS):
            status, text = send(path, headers, body)
            if status is not None and status < 300:
                self.latencies[kind].append(time.monotonic() - began)
                reply: Object = json.loads(text)
                return reply
            self.errors.append(f"{kind}: {status or 'no answer'} {text[:300]}")
            if status is not None and status < 500:
                break
            time.sleep(1)
        raise Failed(self.errors[-1])

    def step(self, kind: str, episode: Episode, action: Object) -> Object:
        reply = self.call(kind, f"{episode.path}/step", episode.token, {"action": action})
        if refusal := reply["info"].get("error"):
            self.errors.append(f"{kind}: {refusal}")
        return reply


@dataclass
class Level:
    count: int
    resets: Phase
    play: Phase
    # Of each app during the play, in requests a second.
    probe_rates: list[float]

    def probe_share(self) -> float:
        return sum(self.probe_rates) / (self.count * PROBE_RATE)


def send(path: str, headers: dict[str, str], body: Object | None) -> tuple[int | None, str]:
    try:
        with contextlib.closing(HTTPConnection(os.environ["BREAKFIX_TEST_SERVER"], timeout=60)) as server:
            server.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
            reply = server.getresponse()
            return reply.status, reply.read().decode()
    except (OSError, HTTPException) as error:
        return None, str(error)


def kubectl(command: str, stdin: str = "") -> str:
    return subprocess.check_output(["kubectl", *command.split()], input=stdin, text=True).strip()


def await_none(find: Callable[[], list[str]], seconds: float) -> list[str]:
    """Returns what is still found at the deadline."""
    deadline = time.monotonic() + seconds
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(2)
    return found


class Meter:
    """Reads from /proc what each process uses in each phase."""

    def __init__(self) -> None:
        pairs = (pair.split("=") for pair in os.environ["BREAKFIX_TEST_PROCESSES"].split())
        self.folders = {name: Path("/proc", pid) for name, pid in [*pairs, ["benchmark", "self"]]}
        self.phases: list[Phase] = []

    def cpu_seconds(self) -> dict[str, float]:
        ticks = {"idle": int(Path("/proc/stat").read_text().split()[4])}
        for name, folder in self.folders.items():
            # In user and kernel mode, of the process and of its children.
            ticks[name] = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15]))
        return {name: count / os.sysconf("SC_CLK_TCK") for name, count in ticks.items()}

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[Phase]:
        print(f"{name}...", file=sys.stderr)
        server = self.folders["server"]
        # This makes the kernel forget the peak so far.
        (server / "clear_refs").write_text("5")
        phase, began, before = Phase(name), time.monotonic(), self.cpu_seconds()
        yield phase
        phase.seconds = time.monotonic() - began
        phase.cpu_seconds = {name: used - before[name] for name, used in self.cpu_seconds().items()}
        phase.server_mebibytes = int((server / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
        phase.server_files = len(os.listdir(server / "fd"))
        self.phases.append(phase)


def patch_service(patch: Object) -> Object:
    return {"action_type": "patch", "resource_type": "service", "name": "web", "patch": patch}


REPAIR = patch_service({"spec": {"selector": {"app": "web"}}})


def install_scenario() -> None:
    """As `SmallScenario` of the API tests: one pod, whose Service gets a wrong selector."""
    labels = {"app": "web"}
    container = {"name": "main", "image": "${image}", "resources": {"requests": {"cpu": "10m"}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    service = {"selector": labels, "ports": [{"port": APP_PORT}]}
    manifests = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service},
    ]
    spec = {
        "difficulty": "easy",
        "app": {"manifests": manifests, "traffic": {"require": [{"service": "web", "port": APP_PORT}]}},
        "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": {"spec": {"selector": {"app": "x"}}}}],
        "symptom": {"requestsFail": True},
        "repair": [REPAIR],
    }
    scenario = {"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": SCENARIO}, "spec": spec}
    kubectl("create -f -", json.dumps(scenario))

    # A new server first checks its whole library, which would count towards the first level.
    def unchecked() -> list[str]:
        scenarios = json.loads(kubectl("get --raw /apis/breakfix.dev/v1alpha1/scenarios"))["items"]
        return [found["metadata"]["name"] for found in scenarios if "status" not in found]

    if names := await_none(unchecked, 180):
        raise Failed(f"the server has not checked the scenario {names[0]}")


def reset(phase: Phase, token: str, seeds: range) -> list[Episode]:
    def start(seed: int) -> Episode:
        reply = phase.call("reset", "/v1/episodes", token, {"scenario": SCENARIO, "seed": seed, "settle": False})
        address = reply["observation"]["services"][0]["cluster_ip"]
        return Episode(f"/v1/episodes/{reply['id']}", reply["token"], address, gets_repaired=seed % 5 != 4)

    with ThreadPoolExecutor(RESETS_AT_ONCE) as pool:
        return list(pool.map(start, seeds))


def in_one_turn(episodes: Sequence[Episode], act: Callable[[Episode], Result]) -> list[Result]:
    """The agents begin at even intervals, and none waits for another. So a slow server gets no less load."""
    began, results = time.monotonic(), []
    with ThreadPoolExecutor(len(episodes)) as pool:
        for index, episode in enumerate(episodes, 1):
            results.append(pool.submit(act, episode))
            time.sleep(max(0, began + TURN * index / len(episodes) - time.monotonic()))
    return [result.result() for result in results]


def count_requests(episode: Episode) -> tuple[int, float]:
    """The requests that the app has had, with this one, and the time."""
    with contextlib.closing(HTTPConnection(episode.app_address, APP_PORT, timeout=60)) as app:
        app.request("GET", "/")
        return int(app.getresponse().headers["x-requests"]), time.monotonic()


def play(phase: Phase, episodes: Sequence[Episode]) -> list[float]:
    """Returns the rate at which each app was probed meanwhile."""

    def take_turn(episode: Episode) -> None:
        # The server gives an observation only of an episode that is Running.
        seen = phase.call("observation", f"{episode.path}/observation", episode.token)
        if seen["services"][0]["error_rate"] == 0:
            phase.errors.append("observation: it does not show the fault")
        phase.step("step", episode, patch_service({"metadata": {"annotations": {"level": str(len(episodes))}}}))

    before = [count_requests(episode) for episode in episodes]
    in_one_turn(episodes, take_turn)
    after = [count_requests(episode) for episode in episodes]
    return [(last - first - 1) / (end - start) for (first, start), (last, end) in zip(before, after, strict=True)]


def submit(phase: Phase, episodes: Sequence[Episode]) -> list[str]:
    """Returns the wrong grades."""

    def await_result(episode: Episode) -> Any:
        if episode.gets_repaired:
            phase.step("repair", episode, REPAIR)
        began = time.monotonic()
        # The server ends the episode within four minutes of the first submit.
        while not (reply := phase.step("submit", episode, {"action_type": "submit"}))["done"]:
            pass
        phase.latencies["verdict"].append(time.monotonic() - began)
        return reply["info"]["result"]

    def check_grade(episode: Episode) -> str | None:
        try:
            result = await_result(episode)
        except Failed as failure:
            return f"no grade: {failure}"
        expected = "resolved" if episode.gets_repaired else "unresolved"
        if result["outcome"] == expected:
            return None
        failed = next((check["detail"] for check in result["checks"] if not check["passed"]), result["reason"])
        return f"{result['outcome']} instead of {expected}: {failed}"

    return [wrong for wrong in in_one_turn(episodes, check_grade) if wrong]


def cluster_objects() -> set[str]:
    """An episode's ServiceAccount is not among them, since it is kept with the finished Episode."""
    return set(kubectl("get namespaces,clusterrolebindings,pods,services,faults -A -o name").split())


def await_clean_up(objects_before: set[str]) -> list[str]:
    """Returns what is left."""
    # One small list at a time, so that the wait takes little from the clean-up.
    namespaces = "get --raw /api/v1/namespaces?labelSelector=breakfix.dev/episode&limit=1"
    await_none(lambda: json.loads(kubectl(namespaces))["items"], CLEAN_UP_LIMIT)

    def left() -> list[str]:
        episodes = json.loads(kubectl(f"get --raw /apis/breakfix.dev/v1alpha1/namespaces/{SYSTEM_NAMESPACE}/episodes"))
        held = [found["metadata"]["name"] for found in episodes["items"] if found["metadata"].get("finalizers")]
        return [*sorted(cluster_objects() - objects_before), *(f"the finalizer of {name}" for name in held)]

    return await_none(left, 30)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(len(values) * share) - 1]


def spread(seconds: list[float]) -> str:
    if not seconds:
        return "-"
    median, slow = percentile(seconds, 0.5), percentile(seconds, 0.95)
    return f"{median:.1f} / {slow:.1f} s" if slow >= 1 else f"{median * 1000:.0f} / {slow * 1000:.0f} ms"


def print_table(rows: Iterable[Object]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(map(str, row.values()))} |")


def level_row(level: Level) -> Object:
    resets = level.resets.latencies["reset"]
    return {
        "Episodes": level.count,
        "Resets a second": f"{len(resets) / level.resets.seconds:.1f}",
        "Reset": spread(resets),
        "Observation": spread(level.play.latencies["observation"]),
        "Step": spread(level.play.latencies["step"]),
        "Probes a second": f"{sum(level.probe_rates):.0f} of {level.count * PROBE_RATE}",
        "To the least probed app": f"{min(level.probe_rates):.1f} of {PROBE_RATE}",
    }


def phase_row(phase: Phase) -> Object:
    titles = {**PROCESSES, "idle": "Idle"}
    return {
        "Phase": phase.name,
        "Time": f"{phase.seconds:.0f} s",
        **{title: f"{phase.cpu_seconds[name] / phase.seconds:.0%}" for name, title in titles.items()},
        "Server's peak memory": f"{phase.server_mebibytes:.0f} MiB",
        "Server's open files": phase.server_files,
        "Errors": len(phase.errors),
    }


def missed_targets(level: Level) -> Iterator[str]:
    if level.probe_share() < MIN_PROBE_SHARE:
        yield f"with {level.count} episodes, the apps got under {MIN_PROBE_SHARE:.0%} of their probes"
    for kind, latencies in level.play.latencies.items():
        if percentile(latencies, 0.95) > MAX_LATENCY:
            yield f"with {level.count} episodes, over 5% of the {kind}s took over {MAX_LATENCY} s"


def run(meter: Meter, levels: list[Level]) -> list[str]:
    """Adds each level to `levels` as it is measured. Returns the wrong grades, and what was left behind."""
    token = kubectl(f"create token breakfix-agent -n {SYSTEM_NAMESPACE}")
    install_scenario()
    objects_before = cluster_objects()
    episodes: list[Episode] = []
    for count in LEVELS:
        with meter.phase(f"Resetting up to {count}") as resets:
            episodes += reset(resets, token, range(len(episodes), count))
        with meter.phase(f"{count} at rest"):
            time.sleep(REST)
        with meter.phase(f"{count} playing") as playing:
            probe_rates = play(playing, episodes)
        levels.append(Level(count, resets, playing, probe_rates))
    with meter.phase(f"{AT_ONCE} submitting") as submitting:
        wrong = submit(submitting, episodes)
    with meter.phase("Cleaning up"):
        left = await_clean_up(objects_before)
    print(f"{AT_ONCE - len(wrong)} of {AT_ONCE} grades were right, and {len(left)} objects were left.")
    print(f"A verdict took {spread(submitting.latencies['verdict'])}.")
    return wrong + [f"{name} was left" for name in left]


def main() -> int:
    if "BREAKFIX_TEST_PROCESSES" not in os.environ:
        sys.exit(__doc__)
    meter = Meter()
    levels: list[Level] = []
    try:
        misses = run(meter, levels)
    except (Failed, OSError) as failure:
        misses = [f"the benchmark stopped: {failure}"]
    print("Latencies are the median / the 95th percentile. CPU use is in percent of one core.")
    print_table(map(level_row, levels))
    print_table(map(phase_row, meter.phases))
    misses += [miss for level in levels for miss in missed_targets(level)]
    for phase in meter.phases:
        misses += [f"{phase.name}: {error}" for error in phase.errors]
        if phase.server_mebibytes > MAX_MEBIBYTES:
            misses.append(f"{phase.name}: the server took over {MAX_MEBIBYTES} MiB")
    for miss, count in Counter(misses).most_common(20):
        print(f"MISSED ({count}): {miss}")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
