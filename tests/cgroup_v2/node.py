"""The guest as a node: its pods, their containers and their helpers. guest/runtime does the work."""

import json
import shlex
import subprocess
import time
import uuid
from dataclasses import dataclass
from itertools import count

HELPERS = "breakfix-helpers"
NODE_ADDRESS = "10.244.0.1"
MIB = 1 << 20
PATIENCE = 60
ADDRESSES = (f"10.244.1.{last}" for last in count(1))


def kubectl(*arguments, stdin=None):
    return subprocess.check_output(["kubectl", "-n", HELPERS, *arguments], input=stdin, text=True, timeout=PATIENCE)


class Guest:
    def __init__(self, port, console):
        port.settimeout(2 * PATIENCE)
        self.port, self.replies, self.console = port, port.makefile(), console

    def sh(self, script):
        """What the script prints. It must succeed."""
        self.port.sendall(f"(set -e\n{script}\n) </dev/null 2>&1; printf '\\n@@ %s\\n' $?\n".encode())
        printed = ""
        while not (line := self.replies.readline()).startswith("@@ "):
            assert line, "the guest has stopped"
            printed += line
        assert line == "@@ 0\n", f"{script}\n{printed}"
        return printed.strip()

    def start(self, *arguments):
        command = shlex.join(map(str, ["/runtime", *arguments]))
        self.sh(f"(echo 0 >/sys/fs/cgroup/system.slice/cgroup.procs; exec {command}) >/dev/console 2>&1 &")

    def read(self, file):
        """Empty if there is no such file."""
        return self.sh(f"[ ! -e {file} ] || cat {file}")

    def now(self):
        return int(self.sh("date +%s"))

    def eventually(self, what, look, seconds=15):
        """By the guest's clock."""
        deadline = None
        while not (seen := look()):
            now = self.now()
            deadline = deadline or now + seconds
            assert now <= deadline, f"not within {seconds} s: {what}"
            time.sleep(0.3)
        return seen


@dataclass
class Layout:
    """Where a kubelet and its runtime put a pod."""

    pod: str
    container: str
    # Where a container's processes are, below its cgroup.
    leaf: str = ""
    # What the node sees as /sys/fs/cgroup.
    root: str = "/sys/fs/cgroup"

    def cgroup_of(self, uid):
        return f"{self.root}/{self.pod}".format(uid=uid, escaped_uid=uid.replace("-", "_"))


class Pod:
    def __init__(self, guest, layout):
        self.guest, self.layout, self.uid, self.address = guest, layout, str(uuid.uuid4()), next(ADDRESSES)
        self.cgroup = layout.cgroup_of(self.uid)
        self.sandbox = guest.sh(f"/runtime sandbox {self.cgroup}/{layout.container % ('0' * 64)} {self.address}")


class Container:
    def __init__(self, pod, name, memory=128 * MIB):
        self.pod, self.guest, self.layout = pod, pod.guest, pod.layout
        self.folder = f"/var/lib/kubelet/pods/{pod.uid}/containers/{name}"
        cgroups = f"{pod.cgroup}/{self.layout.container}"
        self.guest.start("container", self.folder, pod.sandbox, cgroups, self.layout.leaf, memory)
        self.cgroup()

    def cgroup(self):
        return self.guest.eventually("the container runs", lambda: self.guest.read(f"{self.folder}/run"))

    def exits(self):
        return self.guest.read(f"{self.folder}/exits").splitlines()

    def stat(self, file, key):
        return int(self.guest.sh(f"sed -n 's/^{key} //p' {self.cgroup()}/{file}"))

    def pids(self):
        return self.guest.read(f"{self.cgroup()}{self.layout.leaf}/cgroup.procs").split()

    def settings(self):
        files = "cgroup.freeze cpu.max io.max memory.high memory.max memory.oom.group"
        return self.guest.sh(f"cd {self.cgroup()}; grep -H . {files}; cd .{self.layout.leaf}; grep -H . {files}")

    def exec(self, script):
        """As `kubectl exec` does."""
        return self.guest.sh(f"""
            echo 0 >{self.cgroup()}{self.layout.leaf}/cgroup.procs
            echo 990 >/proc/self/oom_score_adj
            exec nsenter -t {self.pids()[0]} -m -n -F sh -c {shlex.quote(script)}""")


class Helper:
    """Its pod is in the API server, and it has the chart's account. Its container is in the guest."""

    def __init__(self, victim, task, until):
        guest, layout = victim.guest, victim.layout
        self.guest, self.task, self.name = guest, task, f"helper-{victim.uid}"
        self.folder = f"/run/{self.name}"
        peers = {"addresses": [NODE_ADDRESS], "probes": [f"{NODE_ADDRESS}:9"]}
        metadata = {"name": self.name, "annotations": {"breakfix.dev/peers": json.dumps(peers)}}
        spec = {"serviceAccountName": "helper", "containers": [{"name": "helper", "image": "breakfix"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        kubectl("create", "-f", "-", stdin=json.dumps(pod))
        token = kubectl("create", "token", "helper", "--bound-object-kind=Pod", f"--bound-object-name={self.name}")
        guest.sh(f"""
            mkdir {self.folder}; cd {self.folder}
            cp /ca.crt .; printf {HELPERS} >namespace; printf %s {token.strip()} >token""")
        cgroup = f"{layout.cgroup_of(str(uuid.uuid4()))}/{layout.container % ('1' * 64)}"
        # As the server sets it.
        memory = 64 * MIB + (task["DiskFill"]["volume"]["memory_bytes"] if "DiskFill" in task else 0)
        flags = [f"--pod={self.name}", f"--until={until}000", f"--victim={victim.uid}", f"--task={json.dumps(task)}"]
        guest.start("helper", self.folder, layout.root, cgroup, memory, "pod-helper", *flags)

    def status(self):
        """Its exit code, once its cgroup has been emptied and removed."""
        return self.guest.read(f"{self.folder}/status")

    def await_report(self, key):
        def annotation():
            assert not self.status(), self.guest.read(f"{self.folder}/log")
            pod = json.loads(kubectl("get", "pod", self.name, "-o", "json"))
            return pod["metadata"]["annotations"].get(f"breakfix.dev/{key}")

        return self.guest.eventually(f"the helper of {self.task} reports {key}", annotation)

    def delete(self):
        """No kubelet sends it a signal, so it must see this for itself."""
        kubectl("delete", "pod", self.name, "--wait=false")

    def kill(self):
        self.guest.sh(f"kill -KILL $(cat {self.folder}/pid)")
