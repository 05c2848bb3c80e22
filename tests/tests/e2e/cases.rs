//! One test for each program that states its own answers.

use std::fs;
use std::path::Path;
use tracker_tests::{Case, case_names, programs, project};

macro_rules! cases {
    ($($folder:ident { $($name:ident)* })*) => {
        const FOLDERS: &[(&str, &[&str])] = &[$((stringify!($folder), &[$(stringify!($name)),*])),*];

        $(mod $folder {
            $(#[test]
            fn $name() {
                super::Case::named(concat!(stringify!($folder), "/", stringify!($name))).check();
            })*
        })*
    };
}

cases! {
    core {
        api_aligned api_basic api_realloc api_sized_free before_after_main cxx_bad_alloc cxx_new_delete
        cxx_own_new cxx_own_pool deep_recursion dynamic_frames errno_failures many_stacks many_threads
        peak_handoff realloc_race same_depth signal_handler
    }
    heaps {
        annotated_allocator arena built_in_malloc collector for_heaptrack marks misuse named_lookup obstack pages
        questions threads_and_forks
    }
    hostile {
        cancel_in_hooks cancel_threads change_directory change_root children_off_raw_fork clear_environment closed_pipe
        counts_its_threads
        cxx_exceptions cxx_plugin daemon_fds deep_binding dl_concurrent dl_phdr_callback dl_reuse dl_runpath
        end_abort end_after_failed_exec
        end_by_thread_exit end_exit_now end_in_handler end_in_jail end_segv end_sigkill exec_failed exec_forms
        exit_while_busy fibers file_wrappers float_traps fork_busy fork_handlers frame_pointers hidden_allocator
        jit_code
        join_namespace linked_jemalloc
        longjmp_at_random longjmp_from_hook main_pthread_exit many_live_threads mappings no_unwind_tables
        pid_namespace plugin_own_new raw_fork registered_frames rlimit_fsize rlimit_nofile segment_gaps
        setuid_daemon setuid_drop
        setuid_then_fork signal_storm signal_wait spawn_exec tiny_thread_stack tls_destructors trapped_clock unannounced_stack
        unguarded_free unshare_user wrapper_library
    }
    reach { basic cycles dead_stacks exit mappings owners recycled registers stale }
    resident { arenas pinned untouched }
}

/// The text of every file under a folder.
fn all_text(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { all_text(&path) } else { fs::read_to_string(path).unwrap() }).collect()
}

#[test]
fn no_program_is_left_out() {
    let tests = all_text(&project().join("tests/tests/e2e"));
    for entry in fs::read_dir(programs()).unwrap().map(Result::unwrap) {
        let folder = entry.file_name().into_string().unwrap();
        if !entry.path().is_dir() {
            assert!(folder.ends_with(".h"), "{folder} is in no folder of tests/programs");
            continue;
        }
        let listed = FOLDERS.iter().find(|(name, _)| *name == folder).map_or(&[][..], |(_, names)| names);
        for name in case_names(&folder) {
            let mentions = [format!("driven/{name}\""), format!("driven/{name}."), format!("sample(\"{name}.")];
            let is_driven = folder == "driven" && mentions.iter().any(|it| tests.contains(it));
            assert!(
                is_driven || listed.contains(&name.as_str()),
                "no test runs {folder}/{name}: list it in {}",
                file!()
            );
            // This checks the header, also of a case that the quick tier does not run.
            Case::named(&format!("{folder}/{name}"));
        }
    }
}

#[test]
#[should_panic(expected = "site_malloc has allocations=103, not allocations<=102")]
fn a_wrong_figure_fails() {
    Case::named("core/api_basic").and("expect", "site_malloc allocations<=102").check();
}

#[test]
#[should_panic(expected = "lacks site_left < from_right")]
fn a_wrong_stack_fails() {
    Case::named("core/same_depth").and("stack", "site_left < from_right").check();
}

#[test]
#[should_panic(expected = "the report has no figure \"alocations\"")]
fn a_misspelt_figure_fails() {
    Case::named("core/api_basic").and("expect", "site_malloc alocations<=1000").check();
}

#[test]
#[should_panic(expected = "site_maloc is no site of")]
fn a_misspelt_site_fails() {
    Case::named("core/api_basic").and("expect", "site_maloc leaked_bytes=0").check();
}

#[test]
#[should_panic(expected = "\"nonsence\" is none of the warning codes")]
fn a_misspelt_warning_code_fails() {
    Case::named("core/api_basic").and("quiet", "nonsence").check();
}
