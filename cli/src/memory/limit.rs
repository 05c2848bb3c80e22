//! How much memory a command may use.

use anyhow::{Context, Result};
use std::path::Path;
use track_format::settings::parse_size;

pub(crate) const VARIABLE: &str = "TRACKER_MAX_MEMORY";

/// The bytes that the environment sets, or else that the machine allows.
pub(crate) fn limit() -> Result<u64> {
    match std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) {
        Some(text) => (text.to_str().and_then(parse_size))
            .with_context(|| format!("{VARIABLE} is a size, such as 8GiB, not {}", text.display())),
        None => Ok(available_bytes().map_or(u64::MAX, |bytes| bytes / 8 * 7)),
    }
}

/// What `ulimit -v` has set.
pub(super) fn address_space_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    Some(limit.rlim_cur).filter(|&bytes| bytes != libc::RLIM_INFINITY)
}

/// The least of what the machine has free, and of what this process and its control groups are limited to.
fn available_bytes() -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let after = |text: &str, key: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
    };
    let memory = read("/proc/meminfo".as_ref());
    let free_kib = after(&memory, "MemAvailable:").map(|kib| kib + after(&memory, "SwapFree:").unwrap_or(0));
    let mut bounds = vec![free_kib.map(|kib| kib << 10), address_space_limit()];
    for line in read("/proc/self/cgroup".as_ref()).lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        bounds.extend(groups.map(|group| after(&read(&Path::new(root).join(group).join(file)), "")));
    }
    bounds.into_iter().flatten().min()
}
