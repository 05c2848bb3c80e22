//! The options that make node and the JVM leave code that can be followed and named.

use std::ffi::OsString;
use std::process::Command;
use track_format::settings::NODE_JIT_OPTIONS;

/// The names come from the JVM's own tables, so it need only keep its frames linked.
const JAVA_JIT_OPTIONS: &str = "-XX:+PreserveFramePointer";

/// Puts options before the user's own in a variable, so that those have the last word. False if it has them already.
fn prepend(command: &mut Command, variable: &str, options: &str) -> bool {
    let own = std::env::var_os(variable).unwrap_or_default();
    let is_new = !own.to_string_lossy().contains(options);
    if is_new {
        let separator = if own.is_empty() { "" } else { " " };
        command.env(variable, [options.into(), separator.into(), own].into_iter().collect::<OsString>());
    }
    is_new
}

/// Sets the runtimes' variables. The result is a warning, if not all of them could be set.
pub fn add_jit_options(command: &mut Command) -> Option<&'static str> {
    prepend(command, "JAVA_TOOL_OPTIONS", JAVA_JIT_OPTIONS);
    // SAFETY: the path is a C string.
    if unsafe { libc::access(c"/tmp".as_ptr(), libc::W_OK) } != 0 {
        // node would abort.
        return Some("node cannot write its perf map to /tmp, so its code will have no names");
    }
    if prepend(command, "NODE_OPTIONS", NODE_JIT_OPTIONS) {
        command.env("TRACK_JIT_TIDY", "1");
    }
    None
}
