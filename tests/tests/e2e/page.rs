//! The web page in a browser, and `tracker serve` as other clients see it.

use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use tracker_tests::{Run, Running, Scratch, ScriptedChild, library, programs, project, tracker, wait_until};

fn in_a_browser(tests: &str) {
    in_a_browser_on("driven/explored", tests);
}

fn in_a_browser_on(program: &str, tests: &str) {
    let scratch = Scratch::with(program);
    let runner = project().join("cli/web/tests/run.js").display().to_string();
    scratch.untraced(&["node", &runner, tests]).env("TRACKER", tracker()).env("LIBTRACK", library()).succeed();
}

#[test]
fn a_saved_page_has_the_reports_figures_in_every_view() {
    in_a_browser("saved");
}

#[test]
fn a_pruned_page_keeps_its_totals() {
    in_a_browser("pruned");
}

#[test]
fn a_served_page_follows_a_trace_and_answers_exactly() {
    in_a_browser("served");
}

#[test]
fn a_diff_and_a_check_are_pages() {
    in_a_browser("verdict");
}

#[test]
fn the_views_of_a_scan_agree_with_the_report() {
    in_a_browser_on("driven/holdings", "scans");
}

#[test]
fn an_update_keeps_the_readers_place() {
    in_a_browser_on("driven/ranked", "place");
}

#[test]
fn a_page_leads_to_what_matters_by_pointer_keyboard_and_history() {
    in_a_browser_on("driven/ranked", "reading");
}

#[test]
fn random_questions_get_the_command_lines_answers() {
    in_a_browser_on("driven/phased", "agreement");
}

#[test]
fn processes_marks_peaks_growth_and_totals_are_the_command_lines() {
    in_a_browser_on("driven/phased", "figures");
}

#[test]
fn a_served_page_says_what_has_become_of_the_run() {
    in_a_browser("standing");
}

#[test]
fn firefox_shows_every_view() {
    in_a_browser("firefox");
}

struct Server {
    _running: Running,
    address: String,
}

struct Answer {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Server {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let running = scratch.tracker(&["serve", "--port", "0"]).args(flags).start();
        let address = wait_until("the server's address", || {
            assert_eq!(running.messages(), "");
            Some(running.output().strip_prefix("http://")?.strip_suffix("/\n")?.to_owned())
        });
        Self { _running: running, address }
    }

    fn send(&self, request: &str) -> Answer {
        let (mut stream, mut bytes) = (TcpStream::connect(&self.address).unwrap(), Vec::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut bytes).unwrap();
        let body = bytes.split_off(bytes.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap();
        Answer { status: head[9..12].parse().unwrap(), head, body }
    }

    fn get(&self, target: &str) -> Answer {
        self.send(&format!("GET {target} HTTP/1.1\r\nHost: {}\r\n\r\n", self.address))
    }
}

fn recorded() -> Scratch {
    let scratch = Scratch::with("driven/explored");
    scratch.traced(&["./app"]).succeed();
    scratch
}

/// The route to a site's own source lines.
fn source_of(scratch: &Scratch, function: &str) -> String {
    let report = scratch.report();
    let site = report.sites().iter().find(|site| site["function"] == function).unwrap();
    format!("/api/source?file={}&line={}", site["file"].as_str().unwrap().replace(' ', "+"), site["line"])
}

#[test]
fn the_server_is_on_loopback_and_refuses_other_hosts_and_bad_requests() {
    let scratch = recorded();
    let server = Server::start(&scratch, &["--allow-host", "named.test"]);
    assert!(server.address.starts_with("127.0.0.1:"));
    // Clients that say nothing must not hold up the others.
    let _idle = Vec::from_iter((0..8).map(|_| TcpStream::connect(&server.address).unwrap()));

    let status = |target: &str, headers: &str| server.send(&format!("GET {target} HTTP/1.1\r\n{headers}\r\n")).status;
    for target in ["/", "/api/sheet", "/api/find?address=1", "/debug/pprof/heap", &source_of(&scratch, "site_table")] {
        let hosts = [
            "Host: localhost:1\r\n",
            "Host: named.test\r\n",
            "Host: other.test\r\n",
            "",
            "Host: localhost\r\nHost: other.test\r\n",
        ];
        assert_eq!(hosts.map(|host| status(target, host)), [200, 200, 403, 403, 403], "{target}");
        let from_elsewhere = status(target, "Host: localhost\r\nSec-Fetch-Site: cross-site\r\n");
        assert_eq!(from_elsewhere, if target == "/" { 200 } else { 403 });
    }
    assert_eq!(status("/", &format!("Host: localhost\r\nCookie: {}\r\n", "x".repeat(40_000))), 431);
    assert_eq!(server.send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n").status, 405);
    assert_eq!(server.send("\u{1}nonsense\r\n\r\n").status, 400);
    assert!(server.send("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n").body.is_empty());
    let refused = [("heap=none", "no heap `none`"), ("since=soon", "a moment is"), ("since=2s&at=1s", "later than")];
    for (query, words) in refused {
        let answer = server.get(&format!("/api/sheet?{query}"));
        assert!(answer.status == 400 && String::from_utf8_lossy(&answer.body).contains(words), "{query}");
    }
    assert!(server.get("/").head.contains("frame-ancestors 'none'"));

    let port = server.address.rsplit(':').next().unwrap();
    scratch.tracker(&["serve", "--port", port]).run().refused("cannot listen");
    scratch.tracker(&["serve", "--port", "0", "--heap", "none"]).run().refused("no heap `none`");
}

#[test]
fn only_the_servers_own_page_may_ask_for_a_scan() {
    let scratch = Scratch::with("driven/explored");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    program.send("m");
    let own = "Origin: http://localhost:1\r\nTracker-Action: scan\r\n";
    let status = |server: &Server, method: &str, headers: &str| {
        server.send(&format!("{method} /api/actions/scan HTTP/1.1\r\nHost: localhost:1\r\n{headers}\r\n")).status
    };
    let marks = || scratch.tracker(&["report", "--format", "json"]).succeed().stdout;

    let server = Server::start(&scratch, &[]);
    assert_eq!(["GET", "HEAD", "OPTIONS"].map(|method| status(&server, method, own)), [405; 3]);
    let others = [
        "Origin: http://localhost:1\r\n",
        "Tracker-Action: scan\r\n",
        &own.replace(":1", ":2"),
        &own.replace("http://localhost:1", "null"),
        &format!("{own}Sec-Fetch-Site: same-site\r\n"),
    ];
    assert_eq!(others.map(|headers| status(&server, "POST", headers)), [403; 5]);
    assert_eq!(status(&Server::start(&scratch, &["--no-scans"]), "POST", own), 403);
    assert!(!marks().contains("scan-1"));

    assert_eq!(status(&server, "POST", own), 204);
    assert!(marks().contains("scan-1"));
    program.quit();
    assert_eq!(status(&server, "POST", own), 400);
}

#[test]
fn the_server_gives_only_lines_of_plain_files_that_the_trace_names() {
    let scratch = recorded();
    scratch.write("private.txt", "private\n");
    scratch.untraced(&["mkfifo", "piped.c"]).succeed();
    let server = Server::start(&scratch, &[]);

    let excerpt: Value = serde_json::from_slice(&server.get(&source_of(&scratch, "site_table")).body).unwrap();
    let lines = excerpt["lines"].as_object().unwrap();
    assert!(lines.len() == 11 && lines.values().any(|line| line == "MALLOC_SITE(site_table)"), "{excerpt}");
    let piped = source_of(&scratch, "site_piped");
    assert_eq!(server.get(&piped).body, b"null");
    std::fs::remove_file(scratch.join("piped.c")).unwrap();
    scratch.write("piped.c", "now plain\n");
    assert_eq!(server.get(&piped).body, br#"{"lines":{"1":"now plain"},"changed":true}"#);

    let (private, named) = (scratch.join("private.txt"), programs().join("driven/explored.c"));
    let places = [private.display().to_string(), "private.txt".to_owned(), named.display().to_string()];
    let targets = places.map(|file| format!("/api/source?file={}&line=1", file.replace(' ', "+")));
    for target in targets.iter().map(String::as_str).chain(["/private.txt", "/api/../private.txt", "/trace.gz"]) {
        assert_eq!(server.get(target).status, 404, "{target}");
    }
    assert_eq!(Server::start(&scratch, &["--no-sources"]).get(&piped).body, b"null");
    scratch.tracker(&["report", "--sources"]).run().refused("--format html");
}

/// Parca and Alloy make a plain GET, and expect Go's four sample types, with names, counted from the start.
#[test]
fn scrapes_of_a_growing_trace_are_pprof_profiles() {
    let scratch = Scratch::with("driven/explored");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let server = Server::start(&scratch, &[]);
    let pprof = |route: &str, flags: &[&str]| {
        let answer = server.get(&format!("/debug/pprof/{route}"));
        assert!(
            answer.status == 200 && answer.body.starts_with(&[0x1f, 0x8b]) && !answer.head.contains("Content-Encoding")
        );
        scratch.write("scraped.pb.gz", answer.body);
        let mut go = scratch.untraced(&["go", "tool", "pprof", "-symbolize=none", "-unit=B", "-nodefraction=0"]);
        go.args(flags).arg("scraped.pb.gz").succeed().stdout
    };
    let flat = |top: &str, function: &str| {
        top.lines()
            .find(|line| line.ends_with(function))
            .and_then(|line| line.split_whitespace().next())
            .map(str::to_owned)
    };
    for bytes in ["102400B", "204800B"] {
        program.send("m");
        wait_until("the new blocks", || (flat(&pprof("heap", &["-top"]), "site_more")? == bytes).then_some(()));
    }
    let (heap, allocs) = (pprof("heap?gc=1", &["-top"]), pprof("allocs", &["-top"]));
    assert!(heap.contains("Type: inuse_space") && allocs.contains("Type: alloc_space"), "{heap}{allocs}");
    assert_eq!([&heap, &allocs].map(|top| flat(top, "site_scratch")), [None, Some("128000B".to_owned())]);
    assert_eq!(flat(&heap, "site_child"), None, "a process that has ended holds nothing");
    let types = pprof("allocs", &["-raw"]);
    assert!(
        types.contains("alloc_objects/count alloc_space/bytes[dflt] inuse_objects/count inuse_space/bytes"),
        "{types}"
    );
    assert_eq!(server.get("/debug/pprof/allocs?seconds=10").status, 400);
    program.quit();
}
