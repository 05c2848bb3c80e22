//! The binaries under test. Cargo does not build them for these tests, so one that is older than its sources is refused.

use crate::project;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

const HOW_TO_BUILD: &str = "run the tests through scripts/quick-test or scripts/test, which build it first";

/// The path of `libtrack.so`.
#[track_caller]
pub fn library() -> String {
    static LIBRARY: LazyLock<Result<String, String>> = LazyLock::new(|| find("libtrack.so"));
    LIBRARY.clone().unwrap_or_else(|fault| panic!("{fault}; {HOW_TO_BUILD}"))
}

/// The path of the `tracker` command.
#[track_caller]
pub fn tracker() -> String {
    static TRACKER: LazyLock<Result<String, String>> = LazyLock::new(|| find("tracker"));
    TRACKER.clone().unwrap_or_else(|fault| panic!("{fault}; {HOW_TO_BUILD}"))
}

/// Who chose the folder of the binaries.
#[derive(Clone, Copy, PartialEq)]
enum Folder {
    /// The folder is `target/release`, whose binaries must be built from this checkout.
    Default,
    /// The folder is `RELEASE_DIR`, whose binaries may come from elsewhere.
    Named,
}

/// A relative folder counts from the project's root, since cargo starts tests elsewhere.
fn find(name: &str) -> Result<String, String> {
    let (folder, kind) = match env::var_os("RELEASE_DIR") {
        Some(folder) => (PathBuf::from(folder), Folder::Named),
        None => {
            (Path::new(&env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join("release"), Folder::Default)
        }
    };
    let binary = project().join(folder).join(name);
    match check_fresh(&binary, project(), kind) {
        Ok(()) => Ok(binary.display().to_string()),
        Err(fault) => Err(format!("{} {fault}", binary.display())),
    }
}

/// Holds a binary against those of its sources that lie in `project`. Cargo lists them in a `.d` file beside it.
fn check_fresh(binary: &Path, project: &Path, folder: Folder) -> Result<(), String> {
    let modified = |path: &Path| fs::metadata(path).and_then(|facts| facts.modified()).ok();
    let built = modified(binary).ok_or("is missing")?;
    let rule = fs::read_to_string(binary.with_extension("d")).unwrap_or_default();
    let mut sources: Vec<_> = prerequisites(&rule).iter().map(|source| project.join(source)).collect();
    sources.retain(|source| source.starts_with(project));
    if sources.is_empty() && folder == Folder::Default {
        return Err("was not built from this checkout".into());
    }
    for source in sources {
        if modified(&source).is_none_or(|changed| changed > built) {
            return Err(format!("is stale: {} has changed since it was built", source.display()));
        }
    }
    Ok(())
}

/// The files after the colon of a Makefile rule, in which a backslash protects a space.
fn prerequisites(rule: &str) -> Vec<String> {
    let files = rule.split_once(": ").unwrap_or_default().1.replace("\\ ", "\0");
    files.split_ascii_whitespace().map(|file| file.replace('\0', " ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, SystemTime};

    fn write_at(file: &Path, second: u64) {
        fs::File::create(file).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    }

    #[test]
    fn a_binary_is_stale_once_a_source_changes_or_goes() {
        let project = tempfile::tempdir().unwrap();
        let project = project.path();
        let (binary, source) = (project.join("libtrack.so"), project.join("two words.rs"));
        assert_eq!(check_fresh(&binary, project, Folder::Named), Err("is missing".into()));

        write_at(&binary, 20);
        let rule = format!("{}: {}/two\\ words.rs\n", binary.display(), project.display());
        fs::write(project.join("libtrack.d"), rule).unwrap();
        let stale = Err(format!("is stale: {} has changed since it was built", source.display()));
        for folder in [Folder::Default, Folder::Named] {
            write_at(&source, 10);
            assert_eq!(check_fresh(&binary, project, folder), Ok(()));
            write_at(&source, 30);
            assert_eq!(check_fresh(&binary, project, folder), stale);
            fs::remove_file(&source).unwrap();
            assert_eq!(check_fresh(&binary, project, folder), stale);
        }
    }

    #[test]
    fn only_a_named_folder_may_hold_binaries_from_elsewhere() {
        let project = tempfile::tempdir().unwrap();
        let binary = project.path().join("tracker");
        write_at(&binary, 20);
        for rule in [None, Some("/elsewhere/tracker: /elsewhere/main.rs\n")] {
            if let Some(rule) = rule {
                fs::write(project.path().join("tracker.d"), rule).unwrap();
            }
            assert_eq!(check_fresh(&binary, project.path(), Folder::Named), Ok(()));
            let by_default = check_fresh(&binary, project.path(), Folder::Default);
            assert_eq!(by_default, Err("was not built from this checkout".into()));
        }
    }
}
