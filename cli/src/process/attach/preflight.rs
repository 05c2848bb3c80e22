//! Checks for what would keep `tracker` from attaching, and says how to fix it.

use super::procfs::{Mapping, TargetProcess, TargetThread};
use anyhow::{Result, bail, ensure};
use std::path::Path;

/// Fails if the process is stopped or already recorded, or does not know the library and the trace's folder by these
/// paths.
pub fn ensure_attachable(process: TargetProcess, library: &Path, trace_folder: &Path) -> Result<()> {
    let pid = process.pid;
    let mappings = process.mappings()?;
    process.ensure_not_stopped()?;
    // If the process has this very library, that decides for itself: an earlier `tracker attach` may just have died.
    let other_library = mappings.iter().any(|mapping| mapping.is_recorder() && mapping.path != library);
    ensure!(!other_library || !mappings.iter().any(Mapping::is_journal), "process {pid} is already being recorded");
    let thread = process.any_thread()?;
    for (path, fix) in [(library, "copy tracker and the library to"), (trace_folder, "give -o a file in")] {
        ensure!(
            crate::trace::is_same_file(thread.resolve_path(path).metadata(), path.metadata()),
            "process {pid} has another mount namespace or root, and does not see {}; \
             {fix} a folder that both see, or run tracker under `nsenter --target {pid} --all`",
            path.display()
        );
    }
    Ok(())
}

/// Fails if the process has a seccomp filter that `tracker` does not have. A filter cannot be read from outside without
/// privileges, but one that `tracker` is under too has let it come this far.
pub fn ensure_no_foreign_filter(process: TargetProcess) -> Result<()> {
    let filters =
        |thread: &TargetThread| (thread.status_number("Seccomp").unwrap_or(0), thread.status_number("Seccomp_filters"));
    let own = filters(&TargetProcess::find(std::process::id())?.any_thread()?);
    if process.threads().any(|thread| filters(&thread) > own || filters(&thread).0 == libc::SECCOMP_MODE_STRICT) {
        bail!(
            "process {} has a seccomp filter, which may kill it for the recorder's system calls; \
             pass --despite-seccomp if the filter only makes calls fail, as a container's usually does",
            process.pid
        );
    }
    Ok(())
}

/// The error message for a process whose memory this user may read, and which the kernel still refuses to have traced.
pub fn why_not_traceable(process: TargetProcess) -> String {
    let tracer = process.threads().find_map(|thread| thread.status_number("TracerPid").filter(|&tracer| tracer != 0));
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
