//! `tracker push`, against a stand-in on loopback that holds it to the requests in Pyroscope's documentation.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::SystemTime;
use tracker_tests::{Pprof, Run, Running, Scratch, ScriptedChild, wait_until};

struct StandIn(TcpListener);

#[derive(Debug, PartialEq)]
struct Request {
    query: HashMap<String, String>,
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

fn decoded(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let plain = parts.next().unwrap().to_owned();
    parts.fold(plain, |text, part| {
        format!("{text}{}{}", u8::from_str_radix(&part[..2], 16).unwrap() as char, &part[2..])
    })
}

impl StandIn {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn push(&self, scratch: &Scratch, login: &str, flags: &[&str]) -> Running {
        let url = format!("http://{login}{}/base/", self.0.local_addr().unwrap());
        scratch.tracker(&["push", "trace.gz", "--url", &url]).args(flags).start()
    }

    fn try_take(&self) -> Option<(Request, TcpStream)> {
        let (stream, _) = self.0.accept().ok()?;
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let query = head[0].strip_prefix("POST /base/ingest?").and_then(|rest| rest.strip_suffix(" HTTP/1.1")).unwrap();
        assert!(!query.contains(['{', '}', ',', ' ']), "the name is not encoded: {query}");
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
        let query: HashMap<_, _> = pairs.map(|(key, value)| (key.to_owned(), decoded(value))).collect();
        let headers = head[1..].iter().map(|line| line.split_once(": ").unwrap());
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).unwrap();

        let request = Request { query, headers, body };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let (from, until) = request.span();
        assert!(request.query["format"] == "pprof" && from < until && until.abs_diff(now) < 300, "{:?}", request.query);
        Some((request, reader.into_inner()))
    }

    fn take(&self) -> (Request, TcpStream) {
        wait_until("an upload", || self.try_take())
    }

    /// Answers as Pyroscope does with its default limits, but for the age of a profile. Gives an upload that it accepts.
    fn judge(&self, scratch: &Scratch, (request, mut stream): (Request, TcpStream), oldest: u64) -> Option<Pprof> {
        let profile = request.profile(scratch);
        let bytes: usize = scratch.shell("gunzip <upload.pb.gz | wc -c").succeeded().stdout.trim().parse().unwrap();
        let status = match bytes {
            _ if profile.sample_count() > 16_000 || bytes > 4 << 20 || request.span().0 < oldest => 422,
            _ if bytes > 2 << 20 => 429,
            _ => 200,
        };
        write!(stream, "HTTP/1.1 {status} Any\r\nContent-Length: 0\r\n\r\n").unwrap();
        (status == 200).then_some(profile)
    }

    fn answer(&self, status: &str) -> Request {
        let (request, mut stream) = self.take();
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 7\r\n\r\nreasons").unwrap();
        request
    }
}

impl Request {
    fn span(&self) -> (u64, u64) {
        (self.query["from"].parse().unwrap(), self.query["until"].parse().unwrap())
    }

    fn profile(&self, scratch: &Scratch) -> Pprof {
        scratch.write("upload.pb.gz", &self.body);
        let profile = Pprof::read(scratch, "upload.pb.gz");
        let types = ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes[dflt]"];
        assert_eq!(profile.sample_types(), types);
        profile
    }
}

#[test]
fn push_sends_each_allocation_once_through_failures() {
    let (scratch, server) = (Scratch::with("driven/told"), StandIn::new());
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    scratch.write("token.txt", "Authorization: Bearer secret\n");
    let flags = ["--interval=1s", "--timeout=2s", "--retries=1", "--tenant=team", "--header=@token.txt"];
    let push = server.push(&scratch, "", &[&flags[..], &["--label=zone=eu west", "--label=host=a&b"]].concat());
    program.send("lc");
    let mut accepted = vec![server.answer("200 OK")];
    let Request { query, headers, .. } = &accepted[0];
    assert_eq!(query["name"], "app{host=a&b,zone=eu west}");
    assert_eq!([&headers["x-scope-orgid"], &headers["authorization"]], ["team", "Bearer secret"]);

    // An error, then silence until the time-out, which uses up the retries; a dropped connection; and success.
    program.send("lcf");
    let failed = server.answer("503 Busy");
    program.send("ls");
    let (unanswered, _held_open) = server.take();
    let dropped = server.take().0;
    accepted.push(server.answer("200 OK"));
    assert!([&unanswered, &dropped, &accepted[1]].iter().all(|&again| *again == failed));

    // The ended child holds nothing. Later uploads have only what is new, but all that is live.
    let held = (4 << 20) + 300 * 1024;
    while accepted.last().unwrap().profile(&scratch).total("inuse_space") != held {
        assert!(accepted.len() < 30, "no upload had what is live");
        accepted.push(server.answer("200 OK"));
    }
    program.send("c");
    program.quit();
    let report = scratch.report();
    let total = |uploads: &[Request], of| uploads.iter().map(|upload| upload.profile(&scratch).total(of)).sum::<i64>();
    let finished = std::thread::spawn(|| push.finish().succeeded());
    wait_until("the end of push", || {
        if let Some((request, mut stream)) = server.try_take() {
            accepted.push(request);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
        finished.is_finished().then_some(())
    });
    let warnings = finished.join().unwrap().stderr;
    assert!(warnings.contains("503") && warnings.contains("at the next interval") && !warnings.contains("secret"));
    assert_eq!(total(&accepted, "alloc_objects"), report.total("allocations"));
    assert_eq!(total(&accepted, "alloc_space"), report.total("allocated_bytes"));
    assert!(accepted.windows(2).all(|pair| pair[0].span().1 == pair[1].span().0));
}

#[test]
fn push_starts_from_now_and_ends_with_an_upload_when_told_to_stop() {
    let (scratch, server) = (Scratch::with("driven/told"), StandIn::new());
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let written = |count| wait_until("events", || (scratch.report().total("allocations") == count).then_some(()));
    written(4);
    let push = server.push(&scratch, "user:p%61ss@", &["--from-now", "--interval=1s", "--name=cache"]);
    let (first, mut stream) = server.take();
    assert_eq!([&first.query["name"], &first.headers["authorization"]], ["cache{}", "Basic dXNlcjpwYXNz"]);
    assert_eq!(["alloc_objects", "inuse_objects"].map(|of| first.profile(&scratch).total(of)), [0, 4]);
    program.send("l");
    written(104);
    push.signal(libc::SIGTERM);
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert_eq!(server.answer("200 OK").profile(&scratch).total("alloc_objects"), 100);
    push.finish().succeeded();
}

#[test]
fn push_folds_light_stacks_until_the_server_takes_the_profile() {
    let (scratch, server) = (Scratch::with("driven/many_stacks"), StandIn::new());
    // Too many stacks, and then few enough but too many bytes.
    for shape in [["20000", "0"], ["8000", "300"]] {
        scratch.traced(&["./app", shape[0], shape[1]]).env("TRACK_DEPTH", "512").succeed();
        let push = server.push(&scratch, "", &["--retries=0", "--timeout=5min"]);
        let profile = server.judge(&scratch, server.take(), 0).expect("an upload within the limits");
        assert!(push.finish().succeeded().stderr.contains("folded into callers"));
        assert_eq!(profile.total("alloc_objects"), shape[0].parse::<i64>().unwrap() + 1);
        assert_eq!(profile.total("inuse_space"), shape[0].parse::<i64>().unwrap() * 16 + (1 << 20));
        assert!(profile.text.contains("site_heavy") && profile.text.contains("(lighter calls)"));
        assert!(profile.sample_count() > 4000, "{} samples", profile.sample_count());
    }
}

#[test]
fn push_dates_its_counts_anew_after_an_outage_and_loses_none_to_merged_processes() {
    let (scratch, server) = (Scratch::with("driven/told"), StandIn::new());
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    program.send(&"f".repeat(60));
    let push = server.push(&scratch, "", &["--interval=1s", "--retries=0", "--timeout=60s"]);
    let mut accepted = vec![server.answer("200 OK").profile(&scratch)];
    program.send(&"f".repeat(120));
    server.answer("422 No back end");
    // By the time that the server is back, the upload that has waited for it is too old.
    let stale = server.answer("503 Down");
    let again = server.take();
    assert!(again.0 == stale && server.judge(&scratch, again, stale.span().0 + 1).is_none());
    program.quit();
    let finished = std::thread::spawn(|| push.finish().succeeded());
    wait_until("the end of push", || {
        accepted.extend(server.try_take().map(|upload| server.judge(&scratch, upload, stale.span().0 + 1).unwrap()));
        finished.is_finished().then_some(())
    });
    finished.join().unwrap();
    let total = |of| accepted.iter().map(|profile| profile.total(of)).sum::<i64>();
    assert_eq!([total("alloc_objects"), total("alloc_space")], [4 + 180 * 3, (4 << 20) + 180 * 3 * 2048]);
}

#[test]
fn push_fails_aloud() {
    let (scratch, server) = (Scratch::with("driven/told"), StandIn::new());
    ScriptedChild::start(&mut scratch.traced(&["./app"])).quit();
    for (flags, answers, complaint) in [
        (&[][..], &["401 Unauthorized"][..], "answered 401 Unauthorized: reasons"),
        (&[], &["302 Found\r\nLocation: /login"], "answered 302"),
        (&["--retries=1"], &["429 Slow\r\nRetry-After: 0", "500 Broken"], "the last profile was not sent"),
        (&["--label=a=b,c"], &[], "the value has none of"),
        (&["--name=a b"], &[], "--name takes"),
        (&["--header=Bearer secret"], &[], "is not of the form"),
        (&["--interval=10ms"], &[], "at least 1s"),
        (&["--since=1s"], &[], "--from-now"),
    ] {
        let push = server.push(&scratch, "user:secret@", flags);
        answers.iter().for_each(|status| drop(server.answer(status)));
        let outcome = push.finish();
        assert!(outcome.status.code() == Some(2) && outcome.stderr.contains(complaint), "{outcome:?}");
        assert!(!outcome.stderr.contains("secret") && server.try_take().is_none(), "{outcome:?}");
    }
}
