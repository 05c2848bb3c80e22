//! `tracker top`, driven through a pseudo-terminal and read from an emulated screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use tracker_tests::{Run, Scratch, ScriptedChild, wait_until};

struct Terminal {
    master: File,
    /// Kept open, so that its settings outlive the program.
    slave: File,
    child: Child,
    emulator: vt100::Parser,
    received: Vec<u8>,
}

impl Terminal {
    fn run(scratch: &Scratch, arguments: &[&str]) -> Self {
        let open = |path: &str, flags| {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY | flags).open(path).unwrap()
        };
        let (master, mut number) = (open("/dev/ptmx", libc::O_NONBLOCK), 0_u32);
        // SAFETY: the descriptor is open, and the second call writes one integer.
        unsafe {
            assert_eq!(
                libc::unlockpt(master.as_raw_fd()) | libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &mut number),
                0
            )
        };
        let slave = open(&format!("/dev/pts/{number}"), 0);
        set_size(&master, 30, 140);
        let mut command = scratch.tracker(arguments);
        let stream = || slave.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(stream()).stdout(stream()).stderr(stream());
        // SAFETY: both calls may be made between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let child = command.spawn().unwrap();
        Self { master, slave, child, emulator: vt100::Parser::new(cells(30), cells(140), 0), received: Vec::new() }
    }

    fn screen(&mut self) -> String {
        let known = self.received.len();
        // It ends when there is nothing more to read.
        _ = self.master.read_to_end(&mut self.received);
        self.emulator.process(&self.received[known..]);
        self.emulator.screen().contents()
    }

    #[track_caller]
    fn wait_for(&mut self, test: impl Fn(&str) -> bool) {
        let started = Instant::now();
        while !test(&self.screen()) {
            assert!(started.elapsed() < Duration::from_secs(30), "the screen stayed at:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for a line that has all the parts.
    #[track_caller]
    fn shows(&mut self, parts: &[&str]) {
        self.wait_for(|screen| screen.lines().any(|line| parts.iter().all(|part| line.contains(part))));
    }

    #[track_caller]
    fn lists_first(&mut self, site: &str) {
        self.wait_for(|screen| {
            let mut rows = screen.lines().skip_while(|line| !line.contains(['▼', '▲'])).skip(1);
            rows.next().is_some_and(|row| row.contains(site))
        });
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn resize(&mut self, rows: u16, columns: u16) {
        self.emulator.screen_mut().set_size(cells(rows), cells(columns));
        set_size(&self.master, rows, columns);
    }

    fn signal(&self, signal: i32) {
        // SAFETY: kill takes no pointers, and the child is not yet reaped.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    fn is_restored(&mut self) -> bool {
        // SAFETY: a termios is plain integers, and the call writes only to it.
        let settings = unsafe {
            let mut settings: libc::termios = std::mem::zeroed();
            assert_eq!(libc::tcgetattr(self.slave.as_raw_fd(), &mut settings), 0);
            settings
        };
        self.screen();
        let (screen, cooked) = (self.emulator.screen(), libc::ECHO | libc::ICANON | libc::ISIG);
        settings.c_lflag & cooked == cooked && !screen.alternate_screen() && !screen.hide_cursor()
    }

    /// Requires that the terminal is left as it was found.
    fn finish(&mut self) -> ExitStatus {
        let status = wait_until("the end of top", || {
            self.screen();
            self.child.try_wait().unwrap()
        });
        wait_until("a restored terminal", || self.is_restored().then_some(()));
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn cells(count: u16) -> std::num::NonZero<u16> {
    count.try_into().unwrap()
}

fn set_size(master: &File, ws_row: u16, ws_col: u16) {
    let size = libc::winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the call reads one winsize.
    assert_eq!(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) }, 0);
}

#[test]
fn top_follows_a_running_program() {
    let scratch = Scratch::with("driven/told");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let mut top = Terminal::run(&scratch, &["top"]);
    top.shows(&["RUNNING", "exact", "./app"]);
    top.shows(&["4.0 MiB", "site_steady", "told.c:", "< main"]);
    top.shows(&["Heap up to 4.0 MiB", "RSS"]);
    top.shows(&["███"]);

    program.send("lc");
    top.shows(&["100 KiB", "site_leak"]);
    top.shows(&["5,000", "site_churn"]);
    top.lists_first("site_steady");
    top.press("sss").shows(&["▼Allocs "]);
    top.lists_first("site_churn");
    top.press("r").lists_first("site_steady");

    top.press("n").shows(&["Growth 0 B", "Allocations 0"]);
    program.send("ll");
    top.shows(&["Growth +200 KiB", "Allocations 200"]);
    top.shows(&["300 KiB", "+200 KiB", "site_leak"]);
    top.lists_first("site_leak");
    top.press("\r").shows(&["+200 KiB growth in stack 1 of 1"]);
    top.shows(&["    main  told.c:"]);
    top.press("\rN").shows(&["Allocations 5,304"]);

    top.press("/(\r").shows(&["Filter: (", "unclosed group"]);
    top.press("\x7fsite_l.*k$\r").shows(&["1 site"]);
    top.shows(&["Live 300 KiB"]);
    top.press("\x1b").shows(&["3 sites"]);

    // A child that has ended holds nothing.
    program.send("f");
    top.shows(&["0 B", "site_child"]);
    top.press("p").shows(&["app (pid", "exited"]);
    top.press("G\r").shows(&["Allocations 3 "]);
    top.press("p\rh").shows(&[r"Heap odd\u{1b}]0;taken"]);
    top.shows(&["Live 4.0 KiB"]);
    assert!(!String::from_utf8_lossy(&top.received).contains("\x1b]"));

    program.send("x");
    top.shows(&["warning", "(w)", "freed blocks"]);
    top.press("w").shows(&["warning:", "misused"]);
    top.press("?").shows(&["Count from the start again"]);
    program.quit();
    top.press("?").shows(&["ENDED", "2 processes"]);
    top.shows(&["At peak", "Leaked"]);
    assert_eq!(top.press("q").finish().code(), Some(0));
}

#[test]
fn top_finds_the_site_that_keeps_growing() {
    let scratch = Scratch::with("driven/told");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let mut top = Terminal::run(&scratch, &["top"]);
    top.shows(&["Rising/min"]);
    top.press("s").shows(&["▼Rising/min"]);
    let is_rising = |line: &str| line.contains("site_leak") && line.contains(" +");
    wait_until("a rate", || {
        program.send("lw");
        top.screen().lines().any(is_rising).then_some(())
    });
    top.lists_first("site_leak");
    top.press("\r").shows(&["sizes: 100%"]);

    top.press("\rn").shows(&["▼Growth", "Rising/min"]);
    wait_until("the rates since then", || {
        program.send("lw");
        let screen = top.screen();
        let has_both = screen.lines().any(|line| line.contains("site_leak") && line.matches(" +").count() == 2);
        (has_both && screen.contains("iB/min)")).then_some(())
    });
}

#[test]
fn top_takes_a_pid_and_keeps_the_verdict_of_a_scan() {
    let scratch = Scratch::with("driven/told");
    let mut program = ScriptedChild::start(&mut scratch.tracker(&["run", "--scan", "-o", "other.gz", "--", "./app"]));
    let (pid, elsewhere) = (program.pid.to_string(), Scratch::empty());
    let mut top = Terminal::run(&elsewhere, &["top", &pid]);
    top.shows(&["4.0 MiB", "site_steady"]);
    assert!(!top.screen().contains("Lost"));

    program.send("ll");
    scratch.tracker(&["ctl", &pid, "scan"]).succeed();
    top.shows(&["Lost ", "Still reachable ", "as of the scan at"]);
    top.shows(&["▼Live", "Lost"]);
    let verdict = |top: &mut Terminal| top.screen().lines().find(|line| line.starts_with("Lost ")).map(str::to_owned);
    let first = verdict(&mut top);
    program.send("l");
    top.shows(&["300 KiB", "site_leak"]);
    // The latest block may still be in a register.
    let has_lost = |line: &str| line.contains("site_leak") && (line.contains("199 KiB") || line.contains("200 KiB"));
    assert!(top.screen().lines().any(has_lost), "{}", top.screen());
    assert_eq!(verdict(&mut top), first);
    scratch.tracker(&["ctl", &pid, "scan"]).succeed();
    wait_until("the next verdict", || verdict(&mut top).filter(|next| Some(next) != first.as_ref()));

    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let runner = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim();
    Terminal::run(&elsewhere, &["top", runner]).shows(&["4.0 MiB", "site_steady"]);

    let unrecorded = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
    let mut top = Terminal::run(&elsewhere, &["top", &unrecorded.pid.to_string()]);
    assert_eq!(top.finish().code(), Some(2));
    top.shows(&["is not being recorded", "tracker attach"]);
}

#[test]
fn top_fits_any_size_and_marks_estimates() {
    let scratch = Scratch::with("driven/told");
    ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_SAMPLE", "4KiB")).quit();
    let mut top = Terminal::run(&scratch, &["top"]);
    top.shows(&["ENDED", "sampled every 4.0 KiB"]);
    top.shows(&["~4.0 MiB ±0 B", "site_steady"]);
    assert!(!top.screen().contains("Temporary"));
    for (rows, columns) in [(2, 2), (3, 9), (14, 30), (200, 3), (60, 400)] {
        for keys in ["\r", "\rp", "pw", "w?", "?/x", "\x7f\r"] {
            set_size(&top.master, rows, columns);
            top.press(keys);
            std::thread::sleep(Duration::from_millis(5));
            top.screen();
        }
    }
    top.resize(6, 32);
    top.press("\x0c").wait_for(|screen| {
        screen.starts_with(" ENDED") && screen.contains("~4.0 MiB  site_steady") && screen.contains("q quit")
    });
    top.resize(30, 100);
    top.shows(&["Heap up to ~4.0 MiB"]);
    assert_eq!(top.press("\x03").finish().code(), Some(0));
}

#[test]
fn top_cuts_a_dependency_before_the_users_own_code() {
    let source = "#include <stdlib.h>
        # 1 \"third_party/json.h\"
        void *json_make_a_node_for_the_next_value_of_an_array(void) { return malloc(5000); }
        void json_array(void) { json_make_a_node_for_the_next_value_of_an_array(); }
        void json_parse(void) { json_array(); }
        # 7 \"app.c\"
        int main(void) { json_parse(); }";
    let scratch = Scratch::empty();
    scratch.write("app.c", source);
    scratch.compile(&scratch.join("app.c"), "app", &["-O0"]);
    scratch.traced(&["./app"]).succeed();
    let mut top = Terminal::run(&scratch, &["top"]);
    top.resize(30, 80);
    top.shows(&["json_", "an_array < … < main app.c:7"]);
    top.press("\r").shows(&["(2 frames)"]);
    top.press("a").shows(&["json_parse"]);
}

#[test]
fn top_waits_for_a_trace_and_follows_its_path_to_a_new_run() {
    let scratch = Scratch::with("driven/explored");
    let mut top = Terminal::run(&scratch, &["top"]);
    top.shows(&["Waiting for a trace in trace.gz"]);
    let mut first = ScriptedChild::start(&mut scratch.traced(&["./app", "first"]));
    first.send("m");
    top.shows(&["RUNNING", "./app first"]);
    top.shows(&["site_more"]);
    top.press("n").shows(&["Counting from"]);
    first.quit();

    let second = ScriptedChild::start(&mut scratch.traced(&["./app", "second"]));
    top.shows(&["RUNNING", "./app second"]);
    top.shows(&["A new run has replaced"]);
    assert!(!top.screen().contains("site_more") && !top.screen().contains("Counting from"), "{}", top.screen());
    second.quit();

    // A copy puts another run into the same file.
    std::fs::write(scratch.join("trace.gz"), std::fs::read(scratch.join("trace.gz.old")).unwrap()).unwrap();
    top.shows(&["ENDED", "./app first"]);
    assert_eq!(top.press("q").finish().code(), Some(0));

    let mut top = Terminal::run(&scratch, &["top", "no-folder/trace.gz"]);
    assert_eq!(top.finish().code(), Some(2));
    top.shows(&["cannot open no-folder/trace.gz"]);
}

#[test]
fn top_gives_the_terminal_back() {
    let scratch = Scratch::with("driven/told");
    ScriptedChild::start(&mut scratch.traced(&["./app"])).quit();
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGINT] {
        let mut top = Terminal::run(&scratch, &["top"]);
        top.shows(&["site_steady"]);
        assert!(!top.is_restored());
        top.signal(signal);
        assert_eq!(top.finish().signal(), Some(signal));
    }

    let mut top = Terminal::run(&scratch, &["top"]);
    top.shows(&["site_steady"]);
    top.press("\x1a");
    let status = format!("/proc/{}/status", top.child.id());
    let is_stopped = || std::fs::read_to_string(&status).unwrap().contains("(stopped)");
    wait_until("top to stop", || (top.is_restored() && is_stopped()).then_some(()));
    top.signal(libc::SIGCONT);
    top.shows(&["site_steady"]);

    let mut top = Terminal::run(&scratch, &["top", "--heap", "nowhere"]);
    assert_eq!(top.finish().code(), Some(2));
    top.shows(&["tracker: there is no heap `nowhere`"]);

    let piped = scratch.tracker(&["top"]).run();
    assert_eq!((piped.status.code(), piped.stdout.as_str()), (Some(2), ""));
    assert!(piped.stderr.contains("needs a terminal"), "{}", piped.stderr);
}
