//! Reads one request and writes one response, each within a time limit.

use percent_encoding::percent_decode_str;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The limit on a request's head, which is generous since browsers send the cookies of every other server on localhost
/// too.
const MAX_HEAD_BYTES: usize = 32 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

/// The head of a request. A body is never read.
pub struct Request<'a> {
    pub method: String,
    pub path: String,
    query: String,
    headers: Vec<(String, String)>,
    stream: &'a TcpStream,
}

fn time_left(deadline: Instant) -> io::Result<Option<Duration>> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(Some(left)) }
}

fn read_until(mut stream: &TcpStream, buffer: &mut [u8], deadline: Instant) -> io::Result<usize> {
    stream.set_read_timeout(time_left(deadline)?)?;
    stream.read(buffer)
}

impl<'a> Request<'a> {
    /// Reads a request's head. Returns `None` if the client left or took too long, and an error response if it is
    /// malformed.
    pub(super) fn read(stream: &'a TcpStream) -> Result<Option<Self>, Response> {
        let mut head = vec![0; MAX_HEAD_BYTES];
        let mut length = 0;
        let deadline = Instant::now() + READ_TIMEOUT;
        while length < head.len() {
            let Ok(more @ 1..) = read_until(stream, &mut head[length..], deadline) else { return Ok(None) };
            length += more;
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut parsed = httparse::Request::new(&mut headers);
            let status = parsed.parse(&head[..length]).map_err(|error| Response::error(400, &format!("{error}.")))?;
            if status.is_complete() {
                let target = parsed.path.unwrap_or_default();
                let (path, query) = target.split_once('?').unwrap_or((target, ""));
                let [method, path, query] = [parsed.method.unwrap_or_default(), path, query].map(str::to_owned);
                let header = |header: &httparse::Header| {
                    (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
                };
                return Ok(Some(Self {
                    method,
                    path,
                    query,
                    headers: parsed.headers.iter().map(header).collect(),
                    stream,
                }));
            }
        }
        Err(Response::error(431, "The request is too long."))
    }

    /// The value of the header with this name, in lower case. One that is repeated is ambiguous, and counts as missing.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut values = self.headers.iter().filter(|header| header.0 == name).map(|header| header.1.as_str());
        let first = values.next()?;
        values.next().is_none().then_some(first)
    }

    /// The decoded value of a parameter in the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let value = self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    /// Whether the client has closed its end, as a page does when it no longer needs the response.
    pub fn is_abandoned(&self) -> bool {
        let peeked = self.stream.set_nonblocking(true).and_then(|()| self.stream.peek(&mut [0]));
        self.stream.set_nonblocking(false).is_err()
            || peeked.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |length| length == 0)
    }
}

/// A whole response, held in memory.
pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Arc<[u8]>,
}

impl Response {
    /// A response with status 200.
    pub fn new(content_type: &str, body: impl Into<Arc<[u8]>>) -> Self {
        Self { status: 200, headers: vec![("Content-Type", content_type.to_owned())], body: body.into() }
    }

    /// An error response, with the message as plain text.
    pub fn error(status: u16, message: &str) -> Self {
        Self { status, ..Self::new("text/plain; charset=utf-8", message.as_bytes()) }
    }

    /// A response with status 204.
    pub fn no_content() -> Self {
        Self { status: 204, headers: Vec::new(), body: Arc::default() }
    }

    /// Adds a header. The value is not escaped, so it must not come from a request or a trace.
    pub fn with_header(mut self, name: &'static str, value: String) -> Self {
        self.headers.push((name, value));
        self
    }

    pub(super) fn send(&self, mut stream: &TcpStream, with_body: bool) -> io::Result<()> {
        let reason = match self.status {
            200 => "OK",
            204 => "No Content",
            403 => "Forbidden",
            404 => "Not Found",
            405 => "Method Not Allowed",
            500.. => "Server Error",
            _ => "Bad Request",
        };
        let length = (self.status != 204).then(|| ("Content-Length", self.body.len().to_string()));
        let headers = self.headers.iter().chain(&length).map(|(name, value)| format!("{name}: {value}\r\n"));
        // The page has the rest of its policy in itself, so that a saved one has it too.
        let head = format!(
            "HTTP/1.1 {} {reason}\r\nConnection: close\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
             Cross-Origin-Resource-Policy: same-origin\r\nContent-Security-Policy: frame-ancestors 'none'\r\n{}\r\n",
            self.status,
            headers.collect::<String>()
        );
        let deadline = Instant::now() + WRITE_TIMEOUT;
        for mut rest in [head.as_bytes(), if with_body { &self.body } else { &[] }] {
            while !rest.is_empty() {
                stream.set_write_timeout(time_left(deadline)?)?;
                rest = &rest[stream.write(rest)?..];
            }
        }
        // To close with some of a request unread would reset the connection, and the client might lose the response.
        stream.shutdown(Shutdown::Write)?;
        let deadline = Instant::now() + Duration::from_secs(1);
        while read_until(stream, &mut [0; 4096], deadline)? != 0 {}
        Ok(())
    }
}
