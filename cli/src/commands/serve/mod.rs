mod routes;
mod scan;
mod standing;

use super::flags::query::Query;
use super::messages::warn;
use super::output::Output;
use super::progress::with_progress_bar;
use crate::server::{self, AllowedHosts};
use anyhow::{Context, Result};
use routes::Routes;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;
use track_format::settings::DEFAULT_OUTPUT;

const USUAL_PORT: u16 = 7447;
/// The trace is read this often without any request, so that its new processes do not pile up.
const IDLE_CATCH_UP: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "Examples:
  tracker serve trace.gz
  tracker serve trace.gz --bind 0.0.0.0 --port 6060 --allow-host build7.example

It prints the page's address, and runs until it is interrupted.
It waits for a trace that does not exist yet, and goes on to each new run at that path.
/debug/pprof/heap and /debug/pprof/allocs answer in pprof's format.";

/// Explore a finished or a growing trace in a web browser
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A finished or a growing trace
    #[arg(default_value = DEFAULT_OUTPUT)]
    trace: PathBuf,
    /// The address to listen on. Whoever can reach it can read the profile and its source lines
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// The port; 0 takes a free one [default: 7447, or a free one if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// Also answer requests for this host name, besides localhost and addresses
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve no source lines
    #[arg(long)]
    no_sources: bool,
    /// Do not let the page scan the running program. It never may unless the address is a loopback one
    #[arg(long)]
    no_scans: bool,
    #[command(flatten)]
    query: Query,
}

fn listen(Args { bind, port, .. }: &Args) -> Result<TcpListener> {
    let wanted = port.unwrap_or(USUAL_PORT);
    match TcpListener::bind((*bind, wanted)) {
        Err(error) if port.is_none() && error.kind() == ErrorKind::AddrInUse => TcpListener::bind((*bind, 0)),
        outcome => outcome,
    }
    .with_context(|| format!("cannot listen on {bind}, port {wanted}"))
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let listener = listen(args)?;
    let routes = with_progress_bar(|progress| Routes::new(&args.trace, &args.query, !args.no_sources, progress))?;
    let routes = routes.with_scans(!args.no_scans && args.bind.is_loopback());
    if !args.bind.is_loopback() {
        warn(&format!("there is no password: whoever can reach {} can read the profile", args.bind));
    }
    let address = listener.local_addr()?;
    Output::open(None)?.write(|out| writeln!(out, "http://{address}/"))?;
    let hosts = AllowedHosts { listens_on: args.bind, names: args.allow_host.clone() };
    thread::scope(|scope| {
        let keep_up = || {
            loop {
                thread::sleep(IDLE_CATCH_UP);
                routes.catch_up();
            }
        };
        thread::Builder::new().spawn_scoped(scope, keep_up).context("cannot start a thread")?;
        server::run(&listener, &hosts, &|request| routes.answer(request))
    })
}
