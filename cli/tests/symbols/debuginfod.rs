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
            let _ =
                log.send(head.into_iter().filter(|line| line.starts_with("GET") || line.starts_with("x-")).collect());
            let _ = stream.write_all(&response);
            open.push(stream);
        }
    });
    Server { url, requests }
}

fn response(status: u16, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} Any\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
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
    for (before, requests) in [
        (":", 1),
        (":", 0),
        ("touch -d '1 hour ago' cache/*/debuginfo", 1),
        ("touch -d '1 hour ago' cache/*/debuginfo; echo 7200 >cache/cache_miss_s", 0),
        ("touch cache/*/debuginfo; echo 0 >cache/cache_miss_s", 1),
    ] {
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
        (serve(Vec::new()), impatient, "timed out"),
        (serve(whole[..1000].into()), impatient, "timed out"),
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
fn a_server_may_be_a_folder_or_a_bare_host_and_gets_the_headers_of_a_file() {
    let program = separated("");
    let (server, id) = (serve_file(&program, "kept"), program.build_id());
    program.shell(&format!(
        "mkdir -p 'a b/buildid/{id}'; cp kept 'a b/buildid/{id}/debuginfo'; echo 'X-Token: 7' >headers"
    ));
    let (headers, folder) = (program.path("headers"), format!("file://{}", program.path("a%20b").display()));
    for url in [&folder, server.url.trim_start_matches("http://")] {
        program.shell("rm -rf cache");
        let mut symbolizer = client(&program, url, ("DEBUGINFOD_HEADERS_FILE", headers.to_str().unwrap()));
        assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full(), "{url}");
    }
    assert!(server.requests.recv().unwrap().ends_with("x-token: 7"));
}

#[test]
fn an_error_of_the_server_is_tried_again() {
    let (program, server) = (separated(""), serve(response(503, b"")));
    for (setting, requests) in [(DEFAULTS, 3), (("DEBUGINFOD_RETRY_LIMIT", "0"), 1)] {
        program.ask(&mut client(&program, &server.url, setting), "inlined");
        assert_eq!(server.requests.try_iter().count(), requests);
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
