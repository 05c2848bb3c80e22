//! Proxies, private authorities and scrapes. Every server is the test's own, on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::time::SystemTime;
use tracker_tests::{Pprof, Run, Scratch, ScriptedChild, wait_until};

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// Starts a server that gives every request this status. Returns its port, and the first line of each request.
fn answer_all(status: &'static str) -> (u16, Receiver<String>) {
    let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).split(b'\n').map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| line != b"\r").collect();
            _ = log.send(String::from_utf8_lossy(&head[0]).into_owned());
            _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
            open.push(stream);
        }
    });
    (port, requests)
}

fn recorded() -> Scratch {
    let scratch = Scratch::with("driven/told");
    ScriptedChild::start(&mut scratch.traced(&["./app"])).quit();
    scratch
}

#[test]
fn each_proxy_variable_is_for_its_own_scheme_and_hosts() {
    let (scratch, (server, direct), (proxy, proxied)) = (recorded(), answer_all("200 OK"), answer_all("200 OK"));
    // This address leads to the test's server too, but does not count as loopback.
    let (url, proxy) = (format!("http://0.0.0.0:{server}"), format!("http://127.0.0.1:{proxy}"));
    for (variables, requests, target) in [
        (&[("http_proxy", &*proxy)][..], &proxied, format!("{url}/ingest")),
        (&[("https_proxy", &proxy)], &direct, "/ingest".to_owned()),
        (&[("http_proxy", &proxy), ("no_proxy", "corp.test, 0.0.0.0")], &direct, "/ingest".to_owned()),
    ] {
        let mut push = scratch.tracker(&["push", "trace.gz", "--url", &url]);
        for name in PROXY_VARIABLES {
            push.env_remove(name).env_remove(name.to_uppercase());
        }
        push.envs(variables.iter().copied()).succeed();
        let request = requests.try_recv().unwrap();
        assert!(request.starts_with(&format!("POST {target}?")), "{variables:?}: {request}");
    }
}

#[test]
fn a_private_authority_is_trusted_once_it_is_in_the_store() {
    const SERVER: &str = "import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers['content-length']))
        self.send_response(204)
        self.end_headers()
server, context = http.server.HTTPServer(('127.0.0.1', 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('server.pem', 'server.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
print(f'https://127.0.0.1:{server.server_port}', flush=True)
server.serve_forever()";
    let scratch = recorded();
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=ours -keyout ours.key -out ours.pem && $new -subj /CN=other -keyout other.key -out other.pem &&
        $new -subj /CN=server -keyout server.key -out server.pem -CA ours.pem -CAkey ours.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE; : >none.pem";
    scratch.shell(script).succeeded();
    let server = scratch.untraced(&["python3", "-c", SERVER]).start();
    server.wait_for_output("\n");
    let push = |url: &str, store| {
        let mut push = scratch.tracker(&["push", "trace.gz", "--retries=0", "--url", url]);
        push.env("SSL_CERT_FILE", store).env_remove("SSL_CERT_DIR").run()
    };
    push(server.output().trim(), "other.pem").refused("certificate");
    push(server.output().trim(), "ours.pem").succeeded();
    push(&format!("http://127.0.0.1:{}", answer_all("200 OK").0), "none.pem").succeeded();
}

#[test]
fn run_says_once_that_it_is_downloading() {
    let (scratch, (port, requests)) = (Scratch::empty(), answer_all("404 Not Found"));
    let messages = || {
        let mut run = scratch.tracker(&["run", "--", "ls"]);
        run.env("DEBUGINFOD_URLS", format!("http://me:secret@127.0.0.1:{port}"));
        run.env("DEBUGINFOD_CACHE_PATH", scratch.join("cache")).succeed().stderr
    };
    let said = messages();
    assert_eq!(said.matches(&format!("Downloading debug files from 127.0.0.1:{port};")).count(), 1, "{said}");
    assert!(requests.try_recv().is_ok() && !said.contains("secret"));
    assert!(!messages().contains("Downloading"), "the misses are remembered");
}

#[test]
fn a_scrape_has_the_time_of_its_request_and_no_duration() {
    let scratch = recorded();
    let server = scratch.tracker(&["serve", "--port", "0"]).start();
    server.wait_for_output("\n");
    let seconds = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let ended = seconds();
    let asked = wait_until("the next second", || Some(seconds()).filter(|&now| now > ended));
    let url = format!("{}debug/pprof/heap", server.output().trim());
    let fetch = "import sys, urllib.request as web; sys.stdout.buffer.write(web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read())";
    scratch.shell(&format!("python3 -c '{fetch}' {url} >heap.pb.gz")).succeeded();
    let text = Pprof::read(&scratch, "heap.pb.gz").text;
    let time = text.lines().find_map(|line| line.strip_prefix("Time: ")).unwrap();
    let time = scratch.untraced(&["date", "+%s", "-d", time.rsplit_once(' ').unwrap().0]).succeed().stdout;
    assert!((asked..=seconds()).contains(&time.trim().parse().unwrap()) && !text.contains("Duration:"), "{text}");
}
