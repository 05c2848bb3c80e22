//! Finding CUPTI, and what is said when the GPU cannot be recorded.

use super::{Cuda, assert_names, assert_warns, both, cuda};
use std::process::Command;
use tracker_tests::{Run, Scratch, library, project, tracker};

/// A scene under a bare `LD_PRELOAD`, with nothing in the environment that leads to CUPTI.
fn bare(cuda: &Cuda, scratch: &Scratch, scene: &str) -> Command {
    let mut command = scratch.untraced(&[&cuda.built("scenes"), scene]);
    command.env_clear().env("LD_PRELOAD", library()).env("LD_LIBRARY_PATH", cuda.built("driver")).env("TRACK_GPU", "1");
    command
}

fn has_real_driver() -> bool {
    let libraries = Command::new("/sbin/ldconfig").arg("--print-cache").succeed().stdout;
    libraries.contains("libcuda.so.1").then(|| eprintln!("SKIPPED in part: this machine has a driver")).is_some()
}

#[test]
fn cupti_is_found_in_a_toolkit_and_among_pythons_packages() {
    for (major, variable, value, folder) in [
        (12, "CUDA_HOME", "", "extras/CUPTI/lib64"),
        (13, "PATH", "bin", "lib64"),
        (12, "VIRTUAL_ENV", "", "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"),
        (13, "PATH", "bin", "lib/python3.13/site-packages/nvidia/cu13/lib"),
        (13, "PYTHONPATH", "", "nvidia/cu13/lib"),
        (13, "TRACK_CUPTI", "", "extras/CUPTI/lib64"),
    ] {
        let (cuda, scratch, name) = (cuda(major), Scratch::empty(), format!("libcupti.so.{major}"));
        scratch.untraced(&["mkdir", "-p", "bin", folder]).succeed();
        std::os::unix::fs::symlink(cuda.built(&format!("cupti/{name}")), scratch.join(folder).join(name)).unwrap();
        assert_eq!(bare(cuda, &scratch, "ending").env(variable, scratch.join(value)).succeed().stderr, "", "{folder}");
        assert_names(&scratch, "cuda0-managed", ["gpu_faults"], &[("busy", [5000])]);
    }
}

#[test]
fn without_the_flag_nothing_is_set_or_loaded() {
    let (cuda, scratch) = (cuda(13), Scratch::empty());
    assert!(!scratch.traced(&["env"]).env_remove("CUDA_INJECTION64_PATH").succeed().stdout.contains("INJECTION"));
    let mut command = bare(cuda, &scratch, "directions");
    command.env_remove("TRACK_GPU").env("TRACK_CUPTI", cuda.built("cupti")).env("LD_DEBUG", "files");
    assert!(!command.succeed().stderr.contains("libcupti"));
    assert!(!scratch.report().json["heaps"].to_string().contains("cuda"));
}

#[test]
fn a_child_of_a_script_is_recorded() {
    let (cuda, scratch) = (cuda(13), Scratch::empty());
    let script = format!("cd / && LD_LIBRARY_PATH={} {} ending; true", cuda.built("driver"), cuda.built("scenes"));
    scratch.tracker(&["run", "--cupti", &cuda.built("cupti"), "sh", "-c", &script]).succeed();
    assert_names(&scratch, "cuda0-managed", ["gpu_faults"], &[("busy", [5000])]);
    assert!(!scratch.report().warns("gpu"));
}

#[test]
fn each_failure_names_its_cause_and_the_host_is_still_recorded() {
    let (cuda, scratch) = (cuda(13), Scratch::empty());
    for (variable, value, words) in [
        ("STAND_IN_FAULT", "subscriber", "another subscriber"),
        ("STAND_IN_FAULT", "old_driver", "newer than the driver"),
        ("STAND_IN_FAULT", "flush", "did not deliver its last records"),
        ("TRACK_CUPTI", "/nowhere/libcupti.so.13", "CUPTI cannot be loaded"),
        ("TRACK_CUPTI", &cuda.built("driver"), "has no libcupti"),
        ("TRACK_CUPTI", &cuda.built("driver/libcuda.so.1"), "it is not CUPTI"),
        ("CUDA_INJECTION64_PATH", "/nowhere/libother.so", "already names /nowhere/libother.so"),
    ] {
        let mut command = bare(cuda, &scratch, "ending");
        let outcome = command.env("TRACK_CUPTI", cuda.built("cupti")).env(variable, value).succeed();
        assert!(outcome.only_message().contains(words), "{outcome:?}");
        let report = scratch.report_with(&["trace.gz"]);
        assert_warns(&report, "incomplete", words);
        assert_eq!(report.figure("site_host", "leaked_bytes"), 64);
    }
    if ["/usr/local/cuda", "/opt/cuda"].iter().any(|toolkit| std::path::Path::new(toolkit).exists()) {
        eprintln!("SKIPPED in part: this machine has a CUDA toolkit");
    } else if !has_real_driver() {
        assert!(bare(cuda, &scratch, "ending").succeed().only_message().contains("no CUPTI was found"));
    }
    let mut env = scratch.traced(&["env"]);
    let variables = env.env("TRACK_GPU", "1").env("CUDA_INJECTION64_PATH", "theirs").succeed().stdout;
    assert!(variables.contains("CUDA_INJECTION64_PATH=theirs\n"));
    scratch.tracker(&["run", "--cupti", "absent", "true"]).run().refused("absent");
}

#[test]
fn missing_counters_and_dropped_records_leave_the_blocks() {
    let (cuda, scratch) = (cuda(13), Scratch::empty());
    for (fault, words) in [("counters", "could not be counted"), ("drops", "dropped 5,000 records")] {
        cuda.command(&scratch, &[], "ending").env("STAND_IN_FAULT", fault).succeed();
        assert_warns(&scratch.report_with(&["trace.gz"]), "incomplete", words);
        assert_names(&scratch, "cuda0-device", ["to_device_bytes"], &[("copied", [64])]);
    }
    // Without managed memory nothing is missing.
    let outcome = cuda.command(&scratch, &[], "callers").env("STAND_IN_FAULT", "counters").succeed();
    assert!(outcome.stderr.starts_with("libtrack: migrations and page faults are not recorded: this platform"));
    assert_warns(&scratch.report(), "gpu", "this platform has no unified-memory counters");
    cuda.command(&scratch, &[], "no_cuda").succeed();
    assert_warns(&scratch.report(), "gpu", "has not started CUDA");
}

#[test]
fn nvidias_own_runtime_and_cupti_are_told_to_lack_a_driver() {
    for cuda in both().filter(|_| !has_real_driver()) {
        let (scratch, program) = (Scratch::empty(), cuda.built("real_runtime"));
        let outcome = scratch.tracker(&["run", "--gpu", &program]).succeed();
        assert!(outcome.stderr.starts_with("libtrack: no NVIDIA driver"), "{outcome:?}");
        let report = scratch.report();
        assert_warns(&report, "gpu", "no NVIDIA driver");
        let stacks = report.stacks_of("site_first_call");
        assert!(!stacks.is_empty() && stacks.iter().all(|stack| stack.site["function"] == "site_first_call"));

        let outcome = scratch.tracker(&["run", "--cupti", &cuda.folder, &program, "inject"]).succeed();
        let words = format!("libcupti.so.{}: CUPTI finds no NVIDIA driver", cuda.major);
        assert!(outcome.stderr.contains(&words), "{outcome:?}");
    }
}

#[test]
fn the_hardware_script_passes_on_the_stand_ins_and_skips_without_a_driver() {
    let script = |arguments: &[&str]| {
        let mut command = Command::new(project().join("scripts/check-gpu"));
        command.args(arguments).env("RELEASE_DIR", tracker().strip_suffix("/tracker").unwrap());
        command
    };
    assert!(script(&["--stand-in"]).succeed().stdout.ends_with("PASSED with the stand-ins, not a GPU\n"));
    let wrong = script(&["--stand-in"]).env("STAND_IN_FAULT", "drops").run();
    assert!(wrong.status.code() == Some(1) && wrong.stdout.contains("WRONG  cuda0-managed migrated"), "{wrong:?}");
    if !has_real_driver() {
        assert!(script(&[]).succeed().stdout.starts_with("SKIPPED: there is no NVIDIA driver"));
        assert_eq!(script(&["--require"]).run().status.code(), Some(1));
    }
}
