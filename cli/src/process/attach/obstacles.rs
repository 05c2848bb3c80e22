//! What stands in the way of attaching, and what to change.

use super::process::{Mapping, Process, Thread};
use anyhow::{Result, bail, ensure};
use std::path::Path;

/// `needed` are the library and the trace's folder, which the process must know by the same names.
pub fn ensure_none(process: Process, needed: [&Path; 2]) -> Result<()> {
    let (pid, mappings) = (process.pid, process.mappings()?);
    process.ensure_not_stopped()?;
    // With this very library, it tells for itself: an earlier `tracker attach` may just have died.
    let other_library = mappings.iter().any(|mapping| mapping.is_library() && mapping.path != needed[0]);
    ensure!(!other_library || !mappings.iter().any(Mapping::is_journal), "process {pid} is already being recorded");
    let thread = process.any_thread()?;
    for (path, cure) in needed.into_iter().zip(["copy tracker and the library to", "give -o a file in"]) {
        ensure!(
            crate::trace::is_same_file(thread.view_of(path).metadata(), path.metadata()),
            "process {pid} has another mount namespace or root, and does not see {}; \
             {cure} a folder that both see, or run tracker under `nsenter --target {pid} --all`",
            path.display()
        );
    }
    Ok(())
}

/// A filter cannot be read from outside without privileges. One that tracker too is under has let it come this far.
pub fn ensure_no_foreign_filter(process: Process) -> Result<()> {
    let filters = |thread: &Thread| (thread.number("Seccomp").unwrap_or(0), thread.number("Seccomp_filters"));
    let own = filters(&Process::find(std::process::id())?.any_thread()?);
    if process.threads().any(|thread| filters(&thread) > own || filters(&thread).0 == libc::SECCOMP_MODE_STRICT) {
        bail!(
            "process {} has a seccomp filter, which may kill it for the recorder's system calls; \
             pass --despite-seccomp if the filter only makes calls fail, as a container's usually does",
            process.pid
        );
    }
    Ok(())
}

/// For a process whose memory this user may read, and which the kernel still refuses to have traced.
pub fn why_not_traceable(process: Process) -> String {
    let tracer = process.threads().find_map(|thread| thread.number("TracerPid").filter(|&tracer| tracer != 0));
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    format!("no permission to attach to process {}: {}", process.pid, refusal(tracer, scope.trim()))
}

fn refusal(tracer: Option<u32>, yama_scope: &str) -> String {
    const PRIVILEGES: &str = "run tracker as root or with CAP_SYS_PTRACE";
    match (tracer, yama_scope) {
        (Some(tracer), _) => format!("process {tracer} is already tracing it; detach that debugger first"),
        (_, "1") => format!(
            "kernel.yama.ptrace_scope is 1, which allows only ancestors; {PRIVILEGES}, \
             set it to 0 with sysctl, or have the program call prctl(PR_SET_PTRACER)"
        ),
        (_, "2") => format!("kernel.yama.ptrace_scope is 2; {PRIVILEGES}, or set it to 0 with sysctl"),
        (_, "3") => "kernel.yama.ptrace_scope is 3, which only a reboot can lower; use `tracker run`".to_owned(),
        _ => format!("a security module or a container forbids ptrace; {PRIVILEGES} (--cap-add SYS_PTRACE)"),
    }
}

#[cfg(test)]
mod tests {
    use super::refusal;

    #[test]
    fn each_scope_of_yama_gets_its_own_advice() {
        for (scope, advice) in [("1", "PR_SET_PTRACER"), ("2", "is 2; run"), ("3", "reboot"), ("0", "--cap-add")] {
            assert!(refusal(None, scope).contains(advice), "{scope}");
        }
        assert!(refusal(Some(7), "1").contains("process 7 is already tracing"));
    }
}
