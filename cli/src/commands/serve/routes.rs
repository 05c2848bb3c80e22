//! What the server answers. One question at a time has the trace, and none takes more than a few replays of it.

use super::scan::ScanOrder;
use crate::analyses::find::AddressSearch;
use crate::analyses::timelines::StackTimelines;
use crate::commands::flags::query::Query;
use crate::commands::flags::values;
use crate::model::moment::Window;
use crate::pipeline::{Follower, SILENT};
use crate::profile::{CallTree, GroupBy, ProfileOptions};
use crate::replay::{Observers, ProcessFacts, ReplayOptions};
use crate::server::{Request, Response};
use crate::symbols::excerpts::{SourceFiles, SourceLine};
use crate::views::export::pprof::{self, PprofContents};
use crate::views::found;
use crate::views::html::{self, FrameLimit, PageContent, PageData};
use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use hashbrown::HashSet;
use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const JSON: &str = "application/json";
const SHEETS_KEPT: usize = 8;
const BLOCKS_FOUND: usize = 50;

/// The observers that a replay needs for a served page.
pub fn page_observers(process: &ProcessFacts) -> Observers {
    Observers::of(StackTimelines::new(process, false))
}

/// The routes of one served trace.
pub struct Routes<'a> {
    page: Arc<[u8]>,
    with_sources: bool,
    with_scans: bool,
    session: Mutex<Session<'a>>,
}

struct Session<'a> {
    follower: Follower,
    query: &'a Query,
    options: ProfileOptions,
    /// A number that goes up whenever the trace has grown. It starts at the time, so that a page can tell one server from the next.
    generation: u128,
    /// The latest page data of this generation, by heap and window, gzipped.
    sheets: VecDeque<(String, Window, Arc<[u8]>)>,
    /// All the source lines that the trace's frames have named so far.
    places: HashSet<SourceLine>,
    files: SourceFiles,
    /// Why the trace can no longer be followed, if so.
    failure: Option<String>,
}

impl<'a> Routes<'a> {
    /// Fails if the flags ask for something that the trace lacks.
    pub fn new(follower: Follower, query: &'a Query, with_sources: bool) -> Result<Self> {
        let mut page = Vec::new();
        html::write(&mut page, &PageContent::Served)?;
        let mut session = Session {
            follower,
            query,
            options: query.profile_options(GroupBy::Site)?,
            generation: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros(),
            sheets: VecDeque::new(),
            places: HashSet::new(),
            files: SourceFiles { sysroot: query.symbols.sysroot.clone(), run_started: UNIX_EPOCH },
            failure: None,
        };
        session.sheet_of(query.window())?;
        Ok(Self { page: page.into(), with_sources, with_scans: false, session: Mutex::new(session) })
    }

    /// Lets the page scan the running program, or not.
    pub fn with_scans(self, with_scans: bool) -> Self {
        Self { with_scans, ..self }
    }

    /// Other questions are answered while the scan goes on.
    fn scan(&self, request: &Request) -> Result<Response> {
        let position = request.parameter("process").map(|text| text.parse()).transpose().context("process")?;
        let mut session = self.session.lock().map_err(|_| anyhow!("an earlier request failed"))?;
        if let Some(failure) = session.catch_up() {
            return Ok(Response::error(500, failure));
        }
        let order = ScanOrder::new(&session.follower.snapshot(), position);
        drop(session);
        order.carry_out().map(|()| Response::no_content())
    }

    /// Reads what the trace has gained, unless a request is doing so.
    pub fn catch_up(&self) {
        if let Ok(mut session) = self.session.try_lock() {
            session.catch_up();
        }
    }

    pub fn answer(&self, request: &Request) -> Response {
        let route: fn(&mut Session<'a>, &Request) -> Result<Response> = match request.path.as_str() {
            "/" => return Response::new("text/html; charset=utf-8", self.page.clone()),
            "/api/sheet" => Session::sheet,
            "/api/actions/scan" if self.with_scans => {
                return self.scan(request).unwrap_or_else(|error| Response::error(400, &format!("{error:#}.")));
            }
            "/api/actions/scan" => {
                return Response::error(403, "This server makes no scans; use `tracker ctl PID scan`.");
            }
            "/api/find" => Session::find,
            "/api/source" if self.with_sources => Session::source,
            "/api/source" => return Response::new(JSON, *b"null"),
            "/debug/pprof/heap" | "/debug/pprof/allocs" => Session::pprof,
            _ => return Response::error(404, "There is nothing here."),
        };
        let (mut session, waited) = match self.session.try_lock() {
            Ok(session) => (session, false),
            Err(_) => match self.session.lock() {
                Ok(session) => (session, true),
                Err(_) => return Response::error(500, "An earlier request failed; start the server again."),
            },
        };
        if waited && request.is_abandoned() {
            return Response::error(400, "The connection was closed while the request waited.");
        }
        if let Some(failure) = session.catch_up() {
            return Response::error(500, failure);
        }
        session.options.heap = request.parameter("heap").unwrap_or_else(|| session.query.heap.clone());
        route(&mut session, request).unwrap_or_else(|error| Response::error(400, &format!("{error:#}.")))
    }
}

impl Session<'_> {
    /// Reads what the trace has gained. Gives the failure, if there has ever been one.
    fn catch_up(&mut self) -> Option<&str> {
        if self.failure.is_none() {
            match self.follower.catch_up() {
                Ok(true) => {
                    self.generation += 1;
                    self.sheets.clear();
                }
                Ok(false) => {}
                Err(error) => self.failure = Some(format!("The trace can no longer be followed: {error:#}.")),
            }
        }
        self.failure.as_deref()
    }

    fn note_places(&mut self, tree: &CallTree) {
        self.places.extend(tree.frames.iter().filter_map(|frame| Some((frame.file.clone()?, frame.line?))));
    }

    fn sheet(&mut self, request: &Request) -> Result<Response> {
        let generation = self.generation.to_string();
        if request.parameter("known").is_some_and(|known| known == generation) {
            return Ok(Response::no_content());
        }
        let moment = |name, default: &_| match request.parameter(name) {
            Some(text) => text.parse().map_err(|why| anyhow!("{name}: {why}")),
            None => Ok(Clone::clone(default)),
        };
        let window = Window { since: moment("since", &self.query.since)?, at: moment("at", &self.query.at)? };
        let gzipped = self.sheet_of(window)?;
        let response = if request.header("accept-encoding").is_some_and(|codings| codings.contains("gzip")) {
            Response::new(JSON, gzipped).with_header("Content-Encoding", "gzip".to_owned())
        } else {
            let mut plain = Vec::new();
            GzDecoder::new(&*gzipped).read_to_end(&mut plain)?;
            Response::new(JSON, plain)
        };
        Ok(response.with_header("Tracker-Generation", generation))
    }

    fn sheet_of(&mut self, window: Window) -> Result<Arc<[u8]>> {
        let heap = self.options.heap.clone();
        if let Some((.., kept)) = self.sheets.iter().find(|kept| kept.0 == heap && kept.1 == window) {
            return Ok(kept.clone());
        }
        let own = self.query.replay_options(GroupBy::Site);
        // Any other window needs a replay of its own.
        let is_followed = window == own.window && (window.is_whole_run() || heap == self.query.heap);
        let (breakdown, findings) = if is_followed {
            self.follower.breakdown(&self.options)?
        } else {
            let options = ReplayOptions { window: window.clone(), heap: Some(heap.clone()), ..own };
            let (snapshot, observers) = self.follower.pipeline.observe(&options, page_observers, SILENT)?;
            let timelines: Vec<_> = observers.iter().filter_map(Observers::get).collect();
            self.follower.pipeline.breakdown(&snapshot, &timelines, &self.options)?
        };
        self.note_places(&breakdown.profile.tree);
        self.files.run_started = breakdown.profile.started;
        let sheet = PageData::new(&breakdown, &heap, !is_followed, FrameLimit::MAIN).with_findings(&findings);
        let sheet = sheet.with_scans(&breakdown, &findings, FrameLimit::MAIN);
        let gzipped: Arc<[u8]> = html::compress(Vec::new(), &sheet, Compression::new(2))?.into();
        self.sheets.truncate(SHEETS_KEPT - 1);
        self.sheets.push_front((heap, window, gzipped.clone()));
        Ok(gzipped)
    }

    fn find(&mut self, request: &Request) -> Result<Response> {
        let address = values::address(&request.parameter("address").unwrap_or_default()).map_err(|why| anyhow!(why))?;
        let search = AddressSearch { address, heap: None, at_closing: false, limit: BLOCKS_FOUND };
        let options =
            ReplayOptions { process: self.query.process.clone(), without_shapes: true, ..ReplayOptions::default() };
        let (found, states) = self.follower.pipeline.find(&search, &options, SILENT)?;
        self.note_places(&found.tree);
        let mut body = Vec::new();
        found::write_json_with(&mut body, &found, &states)?;
        Ok(Response::new(JSON, body))
    }

    fn source(&mut self, request: &Request) -> Result<Response> {
        let line = request.parameter("line").and_then(|line| line.parse().ok());
        let (file, line) = request.parameter("file").zip(line).context("a file and a line are needed")?;
        if !self.places.contains(&(file.as_str().into(), line)) {
            return Ok(Response::error(404, "The trace does not name this place."));
        }
        Ok(Response::new(JSON, serde_json::to_vec(&self.files.excerpt(&file, &[line]))?))
    }

    fn pprof(&mut self, request: &Request) -> Result<Response> {
        ensure!(request.parameter("seconds").is_none(), "counts run from the start of the trace; leave out `seconds`");
        if request.parameter("debug").is_some_and(|level| level != "0") {
            bail!("there is only the binary form; leave out `debug`");
        }
        let profile = self.follower.pipeline.profile(&self.follower.snapshot(), &self.options)?;
        let contents = if request.path.ends_with("/heap") { PprofContents::heap } else { PprofContents::allocs };
        // Scrapers file a profile under its time, and take one with a duration for the difference of two.
        let contents = PprofContents { start: SystemTime::now(), duration: Duration::ZERO, ..contents(&profile) };
        let mut body = Vec::new();
        pprof::write_report(&mut body, &profile, &contents)?;
        Ok(Response::new("application/octet-stream", body))
    }
}
