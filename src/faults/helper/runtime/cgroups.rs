//! Finds a pod's containers in the node's cgroups, v1 or v2, without asking the container runtime.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

/// Deeper than any kubelet puts a pod.
const MAX_LEVELS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
struct Tree {
    root: PathBuf,
    is_unified: bool,
}

impl Tree {
    /// On v1 each controller has a hierarchy of its own, and a container has the same path in all.
    fn folder(&self, controller: &str, path: &Path) -> PathBuf {
        if self.is_unified {
            self.root.join(path)
        } else {
            self.root.join(controller).join(path)
        }
    }

    fn children(&self, path: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder("memory", path))
            .into_iter()
            .flatten()
            .flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| path.join(entry.file_name())).collect()
    }

    /// Each with the cgroup that it is in, which may be one below `path`.
    fn processes(&self, path: &Path) -> Vec<(u32, PathBuf)> {
        let listed = fs::read_to_string(self.folder("memory", path).join("cgroup.procs")).unwrap_or_default();
        let own = listed
            .lines()
            .filter_map(|line| line.parse().ok())
            .filter(|pid| *pid > 1);
        let below = self.children(path).into_iter().flat_map(|child| self.processes(&child));
        own.map(|pid| (pid, path.to_owned())).chain(below).collect()
    }
}

pub struct PodGroup {
    tree: Tree,
    proc: PathBuf,
    path: PathBuf,
    uid: String,
}

impl PodGroup {
    pub fn find(root: &Path, proc: &Path, uid: &str) -> Result<Self> {
        let tree = Tree {
            root: root.to_owned(),
            is_unified: root.join("cgroup.controllers").exists(),
        };
        // The cgroupfs driver writes the first, and the systemd driver the second.
        let endings = [format!("pod{uid}"), format!("pod{}.slice", uid.replace('-', "_"))];
        let deeper = |level: &Vec<PathBuf>| Some(level.iter().flat_map(|path| tree.children(path)).collect());
        let mut all = std::iter::successors(Some(vec![PathBuf::new()]), deeper)
            .take(MAX_LEVELS)
            .flatten();
        let path = all.find(|path| endings.iter().any(|ending| path.to_string_lossy().ends_with(ending)));
        let path = path.with_context(|| format!("this node has no cgroup for the pod {uid}"))?;
        Ok(Self {
            tree,
            proc: proc.to_owned(),
            path,
            uid: uid.to_owned(),
        })
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// While it runs. The kubelet mounts each container's termination log from a folder with the container's name.
    pub fn container(&self, name: &str) -> Option<Container> {
        let mark = format!("{}/containers/{name}/", self.uid);
        self.tree.children(&self.path).into_iter().find_map(|path| {
            let (pid, leaf) = (self.tree.processes(&path).into_iter()).find(|(pid, _)| !is_a_load(&self.proc, *pid))?;
            let mounts = fs::read_to_string(self.proc.join(format!("{pid}/mountinfo"))).ok()?;
            let mut sources = mounts.lines().filter_map(|line| line.split(' ').nth(3));
            sources.any(|source| source.contains(&mark)).then(|| Container {
                tree: self.tree.clone(),
                proc: self.proc.clone(),
                path,
                leaf,
            })
        })
    }

    /// The file that stands for the pod's network namespace. Never the node's, where a runtime's monitor lives.
    pub fn network(&self) -> Option<PathBuf> {
        let of = |pid: u32| self.proc.join(format!("{pid}/ns/net"));
        let nodes = fs::read_link(of(1)).ok()?;
        let mut all = self.tree.processes(&self.path).into_iter().map(|(pid, _)| of(pid));
        all.find(|file| fs::read_link(file).is_ok_and(|namespace| namespace != nodes))
    }
}

/// One run of a container. A restart makes another.
#[derive(Debug, PartialEq)]
pub struct Container {
    tree: Tree,
    proc: PathBuf,
    /// Where its limits are.
    path: PathBuf,
    /// Where its processes are.
    leaf: PathBuf,
}

impl Container {
    /// Its own, without any fault's load.
    pub fn pids(&self) -> Vec<u32> {
        let all = self.tree.processes(&self.path).into_iter().map(|(pid, _)| pid);
        all.filter(|pid| !is_a_load(&self.proc, *pid)).collect()
    }

    /// The folder of one of its processes in `/proc`.
    pub fn process(&self) -> Result<PathBuf> {
        Ok(self
            .proc
            .join(self.pids().first().context("the container has stopped")?.to_string()))
    }

    /// Opens a path as the container sees it, so that none of its links leads to the helper's files.
    pub fn open(&self, path: &str) -> Result<File> {
        let root = File::open(self.process()?.join("root"))?;
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = openat2(
            root,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS,
        );
        Ok(opened.with_context(|| format!("opening {path}"))?.into())
    }

    /// Each file that throttles the container's use of the device, with what it is to hold. 0 and `max` are no limit.
    pub fn io_limits(&self, device: &str, iops: Option<u64>, rate: Option<u64>) -> Vec<(PathBuf, String)> {
        if self.tree.is_unified {
            let [iops, rate] = [iops, rate].map(|limit| limit.map_or("max".to_owned(), |limit| limit.to_string()));
            return vec![(
                self.file("", "io.max"),
                format!("{device} rbps={rate} wbps={rate} riops={iops} wiops={iops}"),
            )];
        }
        let limits = [
            ("read_bps", rate),
            ("write_bps", rate),
            ("read_iops", iops),
            ("write_iops", iops),
        ];
        // On v1 a throttle does not reach the cgroups below it.
        let folder = self.tree.folder("blkio", &self.leaf);
        let setting = |(name, limit): (&str, Option<u64>)| {
            (
                folder.join(format!("blkio.throttle.{name}_device")),
                format!("{device} {}", limit.unwrap_or(0)),
            )
        };
        limits.map(setting).into()
    }

    /// The cgroups to join, so as to be counted against the container by these controllers.
    pub fn cgroup_dirs(&self, controllers: &[&str]) -> Vec<PathBuf> {
        let mut cgroup_dirs: Vec<PathBuf> = controllers
            .iter()
            .map(|name| self.tree.folder(name, &self.leaf))
            .collect();
        cgroup_dirs.dedup();
        cgroup_dirs
    }

    fn file(&self, v1: &str, v2: &str) -> PathBuf {
        let name = if self.tree.is_unified { v2 } else { v1 };
        self.tree
            .folder(name.split('.').next().unwrap_or_default(), &self.path)
            .join(name)
    }

    pub fn memory_limit_file(&self) -> PathBuf {
        self.file("memory.limit_in_bytes", "memory.max")
    }

    /// `None` without a limit on v2. On v1 that is a huge number.
    pub fn memory_limit(&self) -> Option<u64> {
        number(&self.memory_limit_file())
    }

    /// Its `memory.high`, unless that is set already. v1 has none.
    pub fn unset_memory_high_file(&self) -> Option<PathBuf> {
        let file = self.tree.folder("memory", &self.path).join("memory.high");
        (fs::read_to_string(&file).ok()?.trim() == "max").then_some(file)
    }

    pub fn memory_used(&self) -> Option<u64> {
        number(&self.file("memory.usage_in_bytes", "memory.current"))
    }

    /// What the kernel could not reclaim to avoid a kill.
    pub fn memory_held(&self) -> Option<u64> {
        let (stat, prefix) = (
            self.file("memory.stat", "memory.stat"),
            if self.tree.is_unified { "" } else { "total_" },
        );
        let cache = ["active_file", "inactive_file"].map(|key| field(&stat, &format!("{prefix}{key}")).unwrap_or(0));
        Some(self.memory_used()?.saturating_sub(cache.iter().sum()))
    }

    pub fn oom_kills(&self) -> Option<u64> {
        field(&self.file("memory.oom_control", "memory.events"), "oom_kill")
    }

    pub fn cpu_used(&self) -> Option<Duration> {
        let file = self.file("cpuacct.usage", "cpu.stat");
        match self.tree.is_unified {
            true => field(&file, "usage_usec").map(Duration::from_micros),
            false => number(&file).map(Duration::from_nanos),
        }
    }

    pub fn throttled_periods(&self) -> u64 {
        field(&self.file("cpu.stat", "cpu.stat"), "nr_throttled").unwrap_or(0)
    }
}

fn is_a_load(proc: &Path, pid: u32) -> bool {
    let arguments = fs::read(proc.join(format!("{pid}/cmdline"))).unwrap_or_default();
    arguments.split(|byte| *byte == 0).nth(1) == Some(b"helper-load")
}

/// Moves this process out of its container's cgroups, so that the runtime does not stop it with the container.
pub fn leave_the_container(root: &Path) -> Result<()> {
    let join = |folder: &Path| fs::write(folder.join("cgroup.procs"), std::process::id().to_string());
    if root.join("cgroup.controllers").exists() {
        // Only the machine's own root may hold processes, and a node may be a container.
        return join(root)
            .or_else(|_| join(&root.join("init.scope")))
            .context("leaving the helper's cgroup");
    }
    let hierarchies = fs::read_dir(root)?.flatten().map(|entry| entry.path());
    let joined = hierarchies
        .filter(|folder| folder.join("cgroup.procs").exists())
        .filter(|folder| join(folder).is_ok());
    anyhow::ensure!(joined.count() > 0, "leaving the helper's cgroups");
    Ok(())
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn field(file: &Path, key: &str) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// A made-up node. Process 10 is the pod's sandbox, 20 its container `main`, and 30 a monitor on the node's network.
    fn node(files: &[(String, &str)]) -> TempDir {
        let node = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(node.path().join(path).parent().unwrap()).unwrap();
            fs::write(node.path().join(path), text).unwrap();
        };
        for (path, text) in files {
            write(&format!("cgroup/{path}"), text);
        }
        for (pid, source, network) in [
            (1, "/", "node"),
            (10, "/", "pod"),
            (20, "/lib/kubelet/pods/a-b/containers/main/1f", "pod"),
            (30, "/", "node"),
        ] {
            write(
                &format!("proc/{pid}/mountinfo"),
                &format!("5 4 8:1 {source} /dev/termination-log rw - ext4 /dev/a rw\n"),
            );
            fs::create_dir(node.path().join(format!("proc/{pid}/ns"))).unwrap();
            std::os::unix::fs::symlink(network, node.path().join(format!("proc/{pid}/ns/net"))).unwrap();
        }
        node
    }

    fn find(node: &TempDir, uid: &str) -> Result<PodGroup> {
        PodGroup::find(&node.path().join("cgroup"), &node.path().join("proc"), uid)
    }

    #[test]
    fn on_v2_with_the_systemd_driver_limits_are_on_the_scope_and_processes_may_be_below_it() {
        let pod = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice";
        let scope = format!("{pod}/crio-2.scope");
        let node = node(&[
            ("cgroup.controllers".to_owned(), "cpu memory"),
            (format!("{pod}/crio-conmon-2.scope/cgroup.procs"), "30\n"),
            (format!("{scope}/container/cgroup.procs"), "20\n21\n"),
            (format!("{scope}/memory.max"), "max\n"),
            (format!("{scope}/memory.current"), "4096\n"),
            (
                format!("{scope}/memory.events"),
                "oom 3\noom_kill 2\noom_group_kill 1\n",
            ),
            (format!("{scope}/cpu.stat"), "usage_usec 1500\nnr_throttled 7\n"),
        ]);
        let pod = find(&node, "a-b").unwrap();
        let main = pod.container("main").unwrap();
        assert_eq!(main.pids(), [20, 21]);
        assert_eq!(
            main.cgroup_dirs(&["cpu", "cpuacct"]),
            [node.path().join(format!("cgroup/{scope}/container"))]
        );
        assert_eq!(
            (main.memory_limit(), main.memory_used(), main.oom_kills()),
            (None, Some(4096), Some(2))
        );
        assert_eq!(
            (main.cpu_used(), main.throttled_periods()),
            (Some(Duration::from_micros(1500)), 7)
        );
        assert_eq!(pod.network(), Some(node.path().join("proc/20/ns/net")));
        assert!(pod.container("mai").is_none() && find(&node, "a").is_err());
    }

    #[test]
    fn on_v1_with_the_cgroupfs_driver_each_controller_has_its_own_path() {
        let main = "kubepods/poda-b/2";
        let node = node(&[
            ("memory/kubepods/poda-b/1/cgroup.procs".to_owned(), "10\n"),
            (format!("memory/{main}/cgroup.procs"), "20\n"),
            (format!("memory/{main}/memory.limit_in_bytes"), "8192\n"),
            (
                format!("memory/{main}/memory.oom_control"),
                "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n",
            ),
            (format!("cpuacct/{main}/cpuacct.usage"), "1500\n"),
            (format!("cpu/{main}/cpu.stat"), "nr_periods 9\nnr_throttled 7\n"),
        ]);
        let found = find(&node, "a-b").unwrap().container("main").unwrap();
        let cgroup_dirs = ["cpu", "cpuacct"].map(|name| node.path().join(format!("cgroup/{name}/{main}")));
        assert_eq!(found.cgroup_dirs(&["cpu", "cpuacct"]), cgroup_dirs);
        assert_eq!(
            (found.pids(), found.memory_limit(), found.oom_kills()),
            (vec![20], Some(8192), Some(1))
        );
        assert_eq!(
            (found.cpu_used(), found.throttled_periods()),
            (Some(Duration::from_nanos(1500)), 7)
        );
    }

    #[test]
    fn a_pod_on_the_nodes_network_has_none_to_cut() {
        let node = node(&[("memory/kubepods/poda-b/1/cgroup.procs".to_owned(), "30\n")]);
        assert_eq!(find(&node, "a-b").unwrap().network(), None);
    }
}
