"""Boots the guest. Run by `make test-cgroup-v2`, which gives BREAKFIX, GUEST and an API server."""

import base64
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from node import Guest, kubectl

GUEST = Path(os.environ["GUEST"])
ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"


def pack_initramfs(root, archive, authority):
    """The helper's image is under /image. Like the real one, it has only the binary and its libraries."""
    shutil.copytree(GUEST / "root", root)
    shutil.copytree(Path(__file__).with_name("guest"), root, dirs_exist_ok=True)
    (root / "ca.crt").write_bytes(authority)
    image, breakfix = root / "image", os.environ["BREAKFIX"]
    for folder in ("dev", "proc", "sys", "host/cgroup", ACCOUNT):
        (image / folder).mkdir(parents=True)
    shutil.copy(breakfix, image / "breakfix")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", breakfix], text=True))
    subprocess.run(["cp", "--parents", "--dereference", *libraries, image], check=True)
    with archive.open("wb") as out:
        subprocess.run("find . | bin/busybox cpio -o -H newc -R 0:0", shell=True, cwd=root, stdout=out, check=True)


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    cluster = "jsonpath={.clusters[0].cluster['server','certificate-authority-data']}"
    server, authority = kubectl("config", "view", "--raw", "--minify", "-o", cluster).split()
    pack_initramfs(folder / "root", folder / "initramfs", base64.b64decode(authority))
    subprocess.run([GUEST / "bin/mkfs.ext4", "-q", folder / "disk", "64M"], check=True)
    relay = f"{folder}/root/bin/busybox nc 127.0.0.1 {urlsplit(server).port}"
    options = {
        "-accel": "tcg",
        "-cpu": "Nehalem",
        # The guest's clock counts its instructions, at 2 ns each. So a busy host does not trip the helper's timeouts.
        "-icount": "shift=1",
        "-m": "1536",
        "-display": "none",
        "-kernel": GUEST / "kernel",
        "-initrd": f"{folder}/initramfs",
        "-append": "console=ttyS0 quiet panic=-1 mitigations=off",
        "-serial": f"file:{folder}/console",
        "-drive": f"file={folder}/disk,format=raw,if=virtio,cache=unsafe",
        # The guest reaches the API server, and nothing else.
        "-netdev": f"user,id=net,restrict=on,guestfwd=tcp:10.0.2.100:443-cmd:{relay}",
        "-chardev": "stdio,id=shell,signal=off",
    }
    command = [GUEST / "bin/qemu", "-nodefaults", "-no-reboot", *(word for pair in options.items() for word in pair)]
    for device in ("virtio-net,netdev=net,romfile=", "virtio-serial", "virtserialport,chardev=shell"):
        command += ["-device", device]
    ours, its = socket.socketpair()
    with ours, subprocess.Popen(command, stdin=its, stdout=its) as qemu:
        its.close()
        try:
            yield Guest(ours, folder / "console")
        finally:
            qemu.kill()
            shutil.rmtree(folder)


@pytest.fixture
def guest(booted):
    """Whatever a test starts in the guest is removed after it. A failure shows the helpers' logs and the console."""
    try:
        booted.sh("/runtime make_cgroup /sys/fs/cgroup/system.slice")
        yield booted
        print(booted.sh("find /run -name log -size +0 -exec tail -v {} +"))
        booted.sh("""
            for cgroup in /sys/fs/cgroup/system.slice /sys/fs/cgroup/*/; do
              [ ! -d $cgroup ] || /runtime remove_cgroup $cgroup
            done
            rm -rf /run/*""")
    finally:
        print(booted.console.read_text(errors="replace")[-3000:])
