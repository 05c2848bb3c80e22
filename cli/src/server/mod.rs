//! A small HTTP server: one GET on each connection, with limits on its size, its time and the number at once.

mod hosts;
mod http;

pub use hosts::Hosts;
pub use http::{Request, Response};

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const MOST_CONNECTIONS: usize = 64;

/// Never returns. `answer` sees only the requests that pass the checks.
pub fn run(listener: &TcpListener, hosts: &Hosts, answer: &(dyn Fn(&Request) -> Response + Sync)) -> ! {
    let open = &AtomicUsize::new(0);
    thread::scope(|scope| {
        loop {
            // Further clients wait in the kernel's queue.
            let accepted = (open.load(Ordering::Relaxed) < MOST_CONNECTIONS).then(|| listener.accept());
            let Some(Ok((stream, _))) = accepted else {
                thread::sleep(Duration::from_millis(20));
                continue;
            };
            open.fetch_add(1, Ordering::Relaxed);
            let work = move || {
                converse(&stream, hosts, answer);
                open.fetch_sub(1, Ordering::Relaxed);
            };
            if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                open.fetch_sub(1, Ordering::Relaxed);
            }
        }
    })
}

fn converse(stream: &TcpStream, hosts: &Hosts, answer: &dyn Fn(&Request) -> Response) {
    let (response, with_body) = match Request::read(stream) {
        Ok(None) => return,
        Ok(Some(request)) => (refusal(&request, hosts).unwrap_or_else(|| answer(&request)), request.method != "HEAD"),
        Err(response) => (response, true),
    };
    // A client that has left needs no telling.
    let _ = response.send(stream, with_body);
}

fn refusal(request: &Request, hosts: &Hosts) -> Option<Response> {
    // Another site cannot read the answers, but it could keep the server busy. It may only link to the page.
    let is_foreign = matches!(request.header("sec-fetch-site"), Some("cross-site" | "same-site"));
    if !request.header("host").is_some_and(|host| hosts.allows(host)) {
        Some(Response::error(403, "This host name is not allowed; see --allow-host."))
    } else if is_foreign && request.path != "/" {
        Some(Response::error(403, "Other sites may not ask this."))
    } else if !matches!(request.method.as_str(), "GET" | "HEAD") {
        Some(Response::error(405, "Only GET and HEAD are answered.").with_header("Allow", "GET, HEAD".to_owned()))
    } else {
        None
    }
}
