//! Tells whether the kernel has killed for lack of memory in a program's control groups.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The count of kills that each watched file had when it was first read.
pub struct OomWatch {
    mounts: Vec<GroupMount>,
    counts: BTreeMap<PathBuf, u64>,
}

/// A mounted hierarchy of control groups that may count kills.
struct GroupMount {
    is_v2: bool,
    /// The group that is mounted, which in a container is not the topmost, and where it is mounted.
    root: PathBuf,
    point: PathBuf,
}

/// The kills that one group has counted.
#[derive(Debug, PartialEq, Eq)]
pub struct OomKills {
    pub count: u64,
    pub group: PathBuf,
    /// The lowest limit of the group and those above it.
    pub limit_bytes: Option<u64>,
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

fn kills_in(file: &Path) -> Option<u64> {
    read(file).lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl GroupMount {
    /// Parses a line of `mountinfo`.
    fn parse(line: &str) -> Option<Self> {
        let (mount, system) = line.split_once(" - ")?;
        let is_v2 = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if options.split(',').any(|option| option == "memory") => false,
            _ => return None,
        };
        let mut paths = mount.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\").into());
        Some(Self { is_v2, root: paths.next()?, point: paths.next()? })
    }

    /// Finds the file that counts the kills in the group that a line of `cgroup` names.
    fn counter(&self, line: &str) -> Option<PathBuf> {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_own = if self.is_v2 { controllers.is_empty() } else { controllers.split(',').any(|it| it == "memory") };
        let group = Path::new(group).strip_prefix(&self.root).ok().filter(|_| is_own)?;
        let name = if self.is_v2 { "memory.events" } else { "memory.oom_control" };
        // A group without the memory controller is counted in the nearest that has it.
        group.ancestors().map(|group| self.point.join(group).join(name)).find(|file| file.exists())
    }
}

impl OomWatch {
    /// Begins to watch the groups of a process, given its folder in /proc.
    pub fn of(process: &Path) -> Self {
        let mounts = read(&process.join("mountinfo")).lines().filter_map(GroupMount::parse).collect();
        let mut watch = Self { mounts, counts: BTreeMap::new() };
        watch.follow(process);
        watch
    }

    /// Also watches the groups that a process is in now, since a launcher may move the program.
    pub fn follow(&mut self, process: &Path) {
        let groups = read(&process.join("cgroup"));
        for file in groups.lines().flat_map(|line| self.mounts.iter().filter_map(|mount| mount.counter(line))) {
            if !self.counts.contains_key(&file) {
                self.counts.extend(kills_in(&file).map(|count| (file, count)));
            }
        }
    }

    /// The kills since the watch began, in the innermost group that has counted any.
    pub fn kills(&self) -> Option<OomKills> {
        self.counts.iter().rev().find_map(|(file, &before)| {
            let count = kills_in(file)?.checked_sub(before).filter(|&count| count != 0)?;
            let group = file.parent()?;
            let files =
                group.ancestors().flat_map(|group| ["memory.max", "memory.limit_in_bytes"].map(|it| group.join(it)));
            // The first version spells no limit as a number near the largest.
            let limits =
                files.filter_map(|file| read(&file).trim().parse().ok()).filter(|&bytes: &u64| bytes < 1 << 62);
            Some(OomKills { count, group: group.to_owned(), limit_bytes: limits.min() })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tempfile::TempDir;

    struct Machine(TempDir);

    impl Machine {
        /// `mount` is a line of `mountinfo` from its root on, with `@` for the folder that stands for the machine.
        fn new(mount: &str, groups: &str) -> Self {
            let machine = Self(TempDir::new().unwrap());
            let mount = mount.replace('@', machine.0.path().to_str().unwrap());
            machine.write("self/mountinfo", &format!("1 0 8:1 / / rw - ext4 /dev/sda rw\nnonsense\n2 1 0:9 {mount}\n"));
            machine.write("self/cgroup", groups);
            machine
        }

        fn write(&self, path: &str, text: &str) {
            std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
            std::fs::write(self.path(path), text).unwrap();
        }

        fn path(&self, path: &str) -> PathBuf {
            self.0.path().join(path)
        }
    }

    #[test]
    fn only_new_kills_count_in_the_nearest_group_with_the_controller() {
        let machine = Machine::new("/ @/a\\040b rw shared:9 - cgroup2 none rw", "0::/jobs/one/leaf\n");
        machine.write("a b/jobs/memory.max", "1048576\n");
        machine.write("a b/jobs/one/memory.max", "max\n");
        machine.write("a b/jobs/one/memory.events", "oom 7\noom_kill 3\noom_group_kill 0\n");
        let watch = OomWatch::of(&machine.path("self"));
        machine.write("a b/jobs/one/memory.events", "oom 9\noom_kill 3\noom_group_kill 0\n");
        assert_eq!(watch.kills(), None);
        machine.write("a b/jobs/one/memory.events", "oom 9\noom_kill 5\n");
        let group = machine.path("a b/jobs/one");
        assert_eq!(watch.kills(), Some(OomKills { count: 2, group, limit_bytes: Some(1 << 20) }));
    }

    #[test]
    fn a_program_is_followed_into_another_group_of_a_container_with_the_first_version() {
        let machine = Machine::new("/box @/memory rw - cgroup cgroup rw,cpu,memory", "4:cpu,memory:/box\n0::/\n");
        for group in ["memory", "memory/job"] {
            machine.write(&format!("{group}/memory.oom_control"), "oom_kill_disable 0\nunder_oom 0\noom_kill 0\n");
            machine.write(&format!("{group}/memory.limit_in_bytes"), "9223372036854771712\n");
        }
        let mut watch = OomWatch::of(&machine.path("self"));
        machine.write("child/cgroup", "4:cpu,memory:/box/job\n");
        watch.follow(&machine.path("child"));
        machine.write("memory/job/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
        assert_eq!(watch.kills(), Some(OomKills { count: 1, group: machine.path("memory/job"), limit_bytes: None }));
    }
}
