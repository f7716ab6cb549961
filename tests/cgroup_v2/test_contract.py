"""What the helper promises, on a kernel with cgroup v2: each task bites, spares the rest, and ends whoever dies.

Each measurement of harm asks the guest's kernel, and nothing of breakfix.
"""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from node import MIB, NODE_ADDRESS, Container, Helper, Layout, Pod

SYSTEMD = Layout(
    "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{escaped_uid}.slice", "cri-containerd-%s.scope"
)
CGROUPFS = Layout("kubepods/burstable/pod{uid}", "%s")
# A node that is a container, as kind's are, can put no process in its root. crun puts processes below the scope.
NESTED = Layout(
    "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{escaped_uid}.slice",
    "crio-%s.scope",
    leaf="/container",
    root="/sys/fs/cgroup/node.scope",
)
LAYOUTS = {"systemd": SYSTEMD, "cgroupfs": CGROUPFS, "nested": NESTED}
ENDINGS = ["deleted", "deadline", "killed"]
# In seconds. A task must have been seen to bite before its deadline.
DURATION = 12
# For a helper to go, and for a container to start again and be seen to stay.
SLACK = 10


def keeps_ending(container, how):
    """It has ended this way twice in a row, and its present run is young."""
    last_exit = int(container.guest.sh(f"stat -c %Y {container.folder}/exits"))
    return container.exits()[-2:] == [how, how] and container.guest.now() - last_exit < 4


def is_killed(container):
    return keeps_ending(container, "137 oom_group_kill 0")


def is_oom_killed(container):
    return keeps_ending(container, "137 oom_group_kill 1")


def is_throttled(container):
    before = container.stat("cpu.stat", "nr_throttled")
    container.guest.sh("sleep 0.5")  # the window of the measurement
    return container.stat("cpu.stat", "nr_throttled") > before


def memory_used(container):
    return int(container.guest.read(f"{container.cgroup()}/memory.current"))


def holds_memory(container):
    return container.stat("memory.stat", "shmem") >= 64 * MIB


def is_frozen(container):
    states = container.guest.sh("cut -d' ' -f3 " + " ".join(f"/proc/{pid}/stat" for pid in container.pids()))
    return states.split() == ["t", "t"]


def is_full(container):
    return "No space left" in container.exec("echo a >/memory/a; rm /memory/a")


def has_a_slow_disk(container):
    """With buffered writes, which cgroup v1 does not slow. They take 2 s at the task's rate."""
    write = "dd if=/dev/zero of=/data/a bs=64k count=8 conv=fsync"
    return float(container.exec(f"time -f %e {write} 2>&1").split()[-1]) > 1.5


def is_cut_off(container):
    return "1 packets received" not in container.exec(f"ping -c 1 -W 1 {NODE_ADDRESS} || true")


@dataclass
class Row:
    kind: str
    fields: dict | None
    is_harmed: Callable[[Container], bool]
    evidence: str
    # What it changes of the container's settings while it lasts.
    sets: str | None = None

    def task(self):
        return self.kind if self.fields is None else {self.kind: {"container": "main", **self.fields}}

    def await_harm(self, container, is_expected):
        what = f"{self.kind} {'harms' if is_expected else 'does not harm'} {container.folder}"
        container.guest.eventually(what, lambda: self.is_harmed(container) == is_expected, SLACK)


def volume(path, memory_bytes):
    return {"mount_path": path, "sub_path": "", "memory_bytes": memory_bytes}


ROWS = [
    Row("Partition", None, is_cut_off, "answered before the cut"),
    Row(
        "SlowDisk",
        {"volume": volume("/data", 0), "iops": 50, "rate": 256 << 10},
        has_a_slow_disk,
        "manages",
        "rbps=262144 wbps=262144 riops=50 wiops=50",
    ),
    Row("DiskFill", {"volume": volume("/memory", 32 * MIB), "percent": 100}, is_full, "100% full of its 32 MiB"),
    Row("Freeze", {}, is_frozen, "all 2 threads"),
    Row("MemoryStress", {"bytes": 64 * MIB}, holds_memory, "of its 128 MiB", f"memory.high:{124 * MIB}"),
    Row("CpuStress", {"cores": 1}, is_throttled, "was throttled"),
    Row("CrashLoop", {"interval": {"secs": 1, "nanos": 0}}, is_killed, "SIGKILL"),
    Row("OomKill", {}, is_oom_killed, "oom_kill counter rose"),
]


def cases():
    """Each task meets each ending once, and each layout once."""
    for place, row in enumerate(ROWS):
        for turn, ending in enumerate(ENDINGS):
            layout = list(LAYOUTS)[(place + turn) % len(LAYOUTS)]
            yield pytest.param(row, ending, LAYOUTS[layout], id=f"{row.kind}-{ending}-{layout}")


@pytest.mark.parametrize(("row", "ending", "layout"), list(cases()))
def test_a_task_bites_spares_the_rest_and_ends(guest, row, ending, layout):
    guest.sh(f"/runtime make_cgroup {layout.root}/init.scope")
    pod = Pod(guest, layout)
    bystander, sidecar = Container(Pod(guest, layout), "main"), Container(pod, "main-sidecar")
    victim = Container(pod, "main")
    if row.kind == "CpuStress":
        # A busy loop is very slow to emulate.
        for container in (bystander, sidecar, victim):
            guest.sh(f"echo 1000 100000 >{container.cgroup()}/cpu.max")
    untouched = victim.settings()
    assert not row.is_harmed(victim)

    deadline = guest.now() + (DURATION if ending == "deadline" else 3600)
    helper = Helper(pod, row.task(), deadline)
    assert row.evidence in helper.await_report("evidence")
    row.await_harm(victim, True)
    assert row.sets is None or row.sets in victim.settings()
    assert not row.is_harmed(bystander)
    # A pod's containers share its network.
    assert row.is_harmed(sidecar) == (row.kind == "Partition")
    assert not helper.status(), "the helper has ended early"

    if ending == "deleted":
        helper.delete()
    elif ending == "killed":
        helper.kill()
    status = guest.eventually("the helper ends", helper.status, SLACK + (DURATION if ending == "deadline" else 0))
    assert status == ("137" if ending == "killed" else "0")
    assert (guest.now() >= deadline) == (ending == "deadline")
    guest.eventually("its load and watchdog end", lambda: not guest.sh("pidof breakfix || true"), SLACK)
    row.await_harm(victim, False)
    assert victim.settings() == untouched
    for spared in (bystander, sidecar):
        assert (spared.exits(), spared.settings()) == ([], untouched)


def test_memory_stress_gives_way_to_an_app_that_grows_at_once(guest):
    """With `memory.oom.group`, an OOM kill of the load would take the app too."""
    victim = Container(Pod(guest, SYSTEMD), "main")
    Helper(victim.pod, {"MemoryStress": {"container": "main", "bytes": 256 * MIB}}, guest.now() + 3600)
    # The second limit is that of a pod that has been resized in place.
    for limit in (128 * MIB, 160 * MIB):
        guest.sh(f"echo {limit} >{victim.cgroup()}/memory.max")
        guest.eventually("the memory is full", lambda limit=limit: memory_used(victim) > limit - 12 * MIB)
        victim.exec("dd if=/dev/zero of=/dev/null bs=64M count=1")
    assert (victim.stat("memory.events", "oom_kill"), victim.exits()) == (0, [])


def test_a_helper_that_is_killed_in_the_middle_of_an_oom_kill_leaves_nothing_changed(guest):
    victim = Container(Pod(guest, SYSTEMD), "main")
    untouched, score = victim.settings(), f"/proc/{victim.pids()[-1]}/oom_score_adj"
    helper = Helper(victim.pod, {"OomKill": {"container": "main"}}, guest.now() + 3600)
    # In one script, since the moment is short.
    guest.sh(f"""
        timeout {SLACK} sh -c 'until grep -qx 1000 {score}; do usleep 5000; done'
        [ $(cat {victim.cgroup()}/memory.max) -lt {128 * MIB} ]
        kill -KILL $(cat {helper.folder}/pid)""")
    guest.eventually("all is put back", lambda: (victim.settings(), guest.read(score)) == (untouched, "990"), SLACK)
    assert victim.exits() == []
