//! Whatever the program is doing, and whatever happens to `tracker`, the program goes on as it would have.

use super::{attach, await_no_recorder, detach, dismiss, preoccupied, proc_file};
use std::time::{Duration, Instant};
use tracker_tests::{Run, Scratch, ScriptedChild, wait_until};

/// Leaves out the summary, which would take most of the time.
fn attach_and_kill(scratch: &Scratch, pid: &str, stay: Duration) {
    let tracker = attach(scratch, pid, &[]);
    std::thread::sleep(stay);
    drop(tracker);
}

#[test]
fn fifty_attachments_leave_a_busy_program_correct_and_hardly_larger() {
    let scratch = Scratch::with("driven/self_checking");
    let app = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
    let anonymous_kib = || -> i64 {
        let status = proc_file(&app.pid, "status");
        status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let mut warmed_up = 0;
    for round in 0..55 {
        if round % 10 == 4 {
            let tracker = attach(&scratch, &app.pid, &["--depth", "1"]);
            let is_seen = |site| scratch.report().figure(site, "allocations") != 0;
            wait_until("allocations", || {
                scratch.tracker(&["ctl", &app.pid, "mark", "flush"]).succeed();
                (is_seen("site_busy") && is_seen("site_plugin")).then_some(())
            });
            detach(tracker);
            // The shelf has 256 places, and each thread a block in hand. More would be frees that went unseen.
            assert!(scratch.report().total("live_allocations") <= 256 + 20);
        } else {
            attach_and_kill(&scratch, &app.pid, Duration::from_millis(10));
        }
        await_no_recorder(&app.pid);
        warmed_up = if round == 4 { anonymous_kib() } else { warmed_up };
    }
    let grown = anonymous_kib() - warmed_up;
    assert!(grown < 50 * 100, "it grew by {grown} KiB");
    assert_eq!(app.quit().stderr, "");
}

#[test]
fn a_thread_is_borrowed_and_given_back_whatever_it_is_doing() {
    let scratch = Scratch::with("driven/preoccupied");
    for occupation in ["read", "poll", "epoll", "registers", "malloc", "calloc", "mcount", "dlopen", "dlopen_beside"] {
        let (app, pid) = preoccupied(&scratch, occupation);
        (0..3).for_each(|_| attach_and_kill(&scratch, &pid, Duration::ZERO));
        assert_eq!(dismiss(app).stderr, "", "{occupation}");
    }
}

#[test]
fn a_child_that_is_forked_at_any_moment_can_use_the_loader() {
    let scratch = Scratch::with("driven/delicate");
    let (app, pid) = preoccupied(&scratch, "fork");
    // The first attach is a `dlopen`, which no fork is safe from.
    attach_and_kill(&scratch, &pid, Duration::ZERO);
    app.signal(libc::SIGUSR2);
    for _ in 0..10 {
        await_no_recorder(&pid);
        attach_and_kill(&scratch, &pid, Duration::from_millis(10));
    }
    assert_eq!(dismiss(app).stderr, "");
}

#[test]
fn an_exception_may_leave_the_c_library_at_any_moment() {
    let scratch = Scratch::with("driven/delicate");
    let (app, pid) = preoccupied(&scratch, "throw");
    (0..6).for_each(|_| attach_and_kill(&scratch, &pid, Duration::ZERO));
    assert_eq!(dismiss(app).stderr, "");
}

#[test]
fn a_callback_of_dl_iterate_phdr_may_be_waiting_for_the_borrowed_thread() {
    let scratch = Scratch::with("driven/delicate");
    let (app, pid) = preoccupied(&scratch, "callback");
    let tracker = scratch.tracker(&["attach", &pid, "--duration", "0s"]).start();
    wait_until("the first try", || (!proc_file(&pid, "status").contains("TracerPid:\t0\n")).then_some(()));
    assert_eq!(tracker.messages(), "");
    app.signal(libc::SIGUSR2);
    tracker.finish().succeeded();
    assert_eq!(dismiss(app).stderr, "");
}

#[test]
fn a_thread_in_a_signal_handler_is_borrowed_only_if_what_it_interrupted_holds_nothing() {
    let scratch = Scratch::with("driven/preoccupied");
    for occupation in ["handler", "handler_on_alternate_stack", "handler_in_other_call"] {
        let (app, pid) = preoccupied(&scratch, occupation);
        attach_and_kill(&scratch, &pid, Duration::ZERO);
        assert_eq!(dismiss(app).stderr, "", "{occupation}");
    }
}

#[test]
fn a_sleep_ends_when_it_would_have() {
    let scratch = Scratch::with("driven/preoccupied");
    let (app, pid) = preoccupied(&scratch, "nanosleep");
    for _ in 0..2 {
        scratch.tracker(&["attach", &pid, "--duration", "1s"]).succeed();
    }
    let output = dismiss(app).stdout;
    let unaccounted: f64 = output.split_once("unaccounted ").unwrap().1.lines().next().unwrap().parse().unwrap();
    assert!(unaccounted.abs() < 1.0, "{output}");
}

#[test]
fn tracker_may_die_or_be_interrupted_at_any_moment() {
    let scratch = Scratch::with("driven/preoccupied");
    // A sleep is the most delicate: the next attempt may halt a thread that is still finishing the last one's errand.
    for (occupation, steps) in [("read", 12), ("nanosleep", 60), ("registers", 12), ("calloc", 12)] {
        let (app, pid) = preoccupied(&scratch, occupation);
        let start = Instant::now();
        attach_and_kill(&scratch, &pid, Duration::ZERO);
        let whole = start.elapsed();
        for step in 1..=steps {
            let tracker = scratch.tracker(&["attach", &pid]).start();
            std::thread::sleep(whole * step / steps);
            if step % 4 == 0 {
                tracker.signal(libc::SIGINT);
                std::thread::sleep(whole / 4);
            }
        }
        attach_and_kill(&scratch, &pid, Duration::ZERO);
        await_no_recorder(&pid);
        assert_eq!(scratch.report().processes()[0]["detached"], true);
        dismiss(app);
    }
}

#[test]
fn no_signal_is_lost() {
    let scratch = Scratch::with("driven/preoccupied");
    let (app, pid) = preoccupied(&scratch, "usleep");
    let mut sent = 0;
    std::thread::scope(|scope| {
        let attaching = scope.spawn(|| (0..10).for_each(|_| attach_and_kill(&scratch, &pid, Duration::ZERO)));
        while !attaching.is_finished() {
            app.signal(libc::SIGRTMIN());
            sent += 1;
            std::thread::sleep(Duration::from_micros(300));
        }
    });
    assert!(dismiss(app).stdout.contains(&format!("queued {sent}\n")));
}

#[test]
fn a_stopped_program_stays_stopped_and_detaches_when_it_goes_on() {
    let scratch = Scratch::with("driven/preoccupied");
    let (app, pid) = preoccupied(&scratch, "read");
    let tracker = attach(&scratch, &pid, &[]);
    app.suspend();
    tracker.signal(libc::SIGINT);
    tracker.finish().refused("will detach when it goes on");
    scratch.tracker(&["attach", &pid]).run().refused("is stopped");
    assert!(proc_file(&pid, "status").contains("State:\tT"));
    app.signal(libc::SIGCONT);
    await_no_recorder(&pid);
    assert_eq!(scratch.report().processes()[0]["detached"], true);
    dismiss(app);
}
