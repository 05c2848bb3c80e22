//! Accepts connections, and gives each a thread.

use super::hosts::AllowedHosts;
use super::http::{Request, Response};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const MAX_CONNECTIONS: usize = 64;
/// The start of the paths that change something.
const ACTIONS: &str = "/api/actions/";

/// Serves `listener` for ever. `answer` sees only requests for an allowed host: a POST from the server's own page under
/// [`ACTIONS`], and elsewhere a GET or a HEAD.
pub fn run(listener: &TcpListener, hosts: &AllowedHosts, answer: &(dyn Fn(&Request) -> Response + Sync)) -> ! {
    let open = &AtomicUsize::new(0);
    thread::scope(|scope| {
        loop {
            // Further clients wait in the kernel's queue.
            let accepted = (open.load(Ordering::Relaxed) < MAX_CONNECTIONS).then(|| listener.accept());
            let Some(Ok((stream, _))) = accepted else {
                thread::sleep(Duration::from_millis(20));
                continue;
            };
            open.fetch_add(1, Ordering::Relaxed);
            let work = move || {
                serve_connection(&stream, hosts, answer);
                open.fetch_sub(1, Ordering::Relaxed);
            };
            if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                open.fetch_sub(1, Ordering::Relaxed);
            }
        }
    })
}

fn serve_connection(stream: &TcpStream, hosts: &AllowedHosts, answer: &dyn Fn(&Request) -> Response) {
    let (response, with_body) = match Request::read(stream) {
        Ok(None) => return,
        Ok(Some(request)) => (refusal(&request, hosts).unwrap_or_else(|| answer(&request)), request.method != "HEAD"),
        Err(response) => (response, true),
    };
    // A client that has left needs no telling.
    let _ = response.send(stream, with_body);
}

/// The error response for a request that must not be answered.
fn refusal(request: &Request, hosts: &AllowedHosts) -> Option<Response> {
    // Another site cannot read the answers, but it could keep the server busy. It may only link to the page.
    let is_foreign = matches!(request.header("sec-fetch-site"), Some("cross-site" | "same-site"));
    if !request.header("host").is_some_and(|host| hosts.allows(host)) {
        Some(Response::error(403, "This host name is not allowed; see --allow-host."))
    } else if is_foreign && request.path != "/" {
        Some(Response::error(403, "Other sites may not ask this."))
    } else if request.path.starts_with(ACTIONS) {
        refusal_of_action(request)
    } else if !matches!(request.method.as_str(), "GET" | "HEAD") {
        Some(Response::error(405, "Only GET and HEAD are answered.").with_header("Allow", "GET, HEAD".to_owned()))
    } else {
        None
    }
}

/// A form cannot set a header, and another site's script may only after a preflight request, which is refused.
fn refusal_of_action(request: &Request) -> Option<Response> {
    let origin = request.header("origin").and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    if request.method != "POST" {
        Some(Response::error(405, "Only POST is answered.").with_header("Allow", "POST".to_owned()))
    } else if request.header("tracker-action").is_none() || origin != request.header("host") {
        Some(Response::error(403, "Only the server's own page may ask this."))
    } else {
        None
    }
}
