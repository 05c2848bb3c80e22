//! Downloads, from servers that the tests start on the loopback address.

use crate::debug_files::separated;
use crate::program::{TestProgram, nothing};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};
use tracker::symbols::{Debuginfod, Status, SymbolOptions, Symbolizer};

struct Server {
    url: String,
    requests: Receiver<String>,
}

/// Sends `response` to every request, and leaves the connection open.
fn serve(response: Vec<u8>) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (log, requests) = mpsc::channel();
    thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = log.send(head.into_iter().next().unwrap_or_default());
            let _ = stream.write_all(&response);
            open.push(stream);
        }
    });
    Server { url, requests }
}

fn response(status: u16, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} Any\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn serve_file(program: &TestProgram, name: &str) -> Server {
    serve(response(200, &fs::read(program.path(name)).unwrap()))
}

fn client(program: &TestProgram, urls: &str, setting: (&str, &str)) -> Symbolizer {
    let debuginfod = Debuginfod::from_variables(|name| match name {
        "DEBUGINFOD_URLS" => Some(urls.into()),
        "DEBUGINFOD_CACHE_PATH" => program.path("cache").to_str().map(Into::into),
        _ => (name == setting.0).then(|| setting.1.into()),
    });
    Symbolizer::with_debuginfod(SymbolOptions::default(), debuginfod)
}

const DEFAULTS: (&str, &str) = ("", "");

#[test]
fn servers_are_asked_in_turn_and_only_once() {
    let program = separated("");
    let (lacking, having) = (serve(response(404, b"")), serve_file(&program, "kept"));
    for _run in 0..2 {
        let mut symbolizer = client(&program, &format!("{} {}", lacking.url, having.url), DEFAULTS);
        assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full());
        assert!(symbolizer.take_problems().is_empty());
    }
    let request = format!("GET /buildid/{}/debuginfo HTTP/1.1", program.build_id());
    for server in [lacking, having] {
        assert_eq!(server.requests.try_iter().collect::<Vec<_>>(), [&*request]);
    }
}

#[test]
fn a_miss_is_remembered_for_a_while() {
    let program = separated("");
    let server = serve(response(404, b""));
    for (before, requests) in [(":", 1), (":", 0), ("touch -d '1 hour ago' cache/*/debuginfo", 1)] {
        program.shell(before);
        assert_eq!(program.ask(&mut client(&program, &server.url, DEFAULTS), "inlined"), nothing(Status::NoSymbols));
        assert_eq!(server.requests.try_iter().count(), requests);
    }
}

#[test]
fn a_failed_download_is_reported_and_leaves_nothing_in_the_cache() {
    let program = separated("");
    program.shell("cc -g -O1 plain.c probe.o -o other; mkdir cache");
    let whole = response(200, &fs::read(program.path("kept")).unwrap());
    let impatient = ("DEBUGINFOD_TIMEOUT", "1");
    for (server, setting, cause) in [
        (serve_file(&program, "other"), DEFAULTS, "does not have the build id"),
        (serve(response(500, b"")), DEFAULTS, "500"),
        (serve(Vec::new()), impatient, "timeout"),
        (serve(whole[..1000].into()), impatient, "timeout"),
        (serve(whole.clone()), ("DEBUGINFOD_MAXSIZE", "100"), "limit"),
    ] {
        let mut symbolizer = client(&program, &server.url, setting);
        assert_eq!(program.ask(&mut symbolizer, "inlined"), nothing(Status::NoSymbols));
        let problems = symbolizer.take_problems();
        assert!(matches!(&problems[..], [problem] if problem.contains(cause)), "{cause}: {problems:?}");
        assert_eq!(program.shell("find cache -type f"), "");
    }
}

#[test]
fn https_starts_a_handshake_and_never_falls_back_to_plain_text() {
    let program = separated("");
    let server = serve_file(&program, "kept");
    let mut symbolizer = client(&program, &server.url.replace("http:", "https:"), ("DEBUGINFOD_TIMEOUT", "1"));
    assert_eq!(program.ask(&mut symbolizer, "inlined"), nothing(Status::NoSymbols));
    assert_eq!(symbolizer.take_problems().len(), 1);
    assert!(!server.requests.recv().unwrap().starts_with("GET"));
}
