//! What the server answers. One question at a time has the trace, and none takes more than a few replays of it.

use super::scan::ScanOrder;
use super::standing;
use crate::analyses::find::AddressSearch;
use crate::analyses::timelines::StackTimelines;
use crate::commands::flags::query::Query;
use crate::commands::flags::values;
use crate::commands::messages::warn;
use crate::model::moment::{Moment, Window};
use crate::pipeline::{Follower, RunWatch, SILENT};
use crate::profile::{CallTree, GroupBy, ProfileOptions};
use crate::replay::{Observers, ProcessFacts, Progress, ReplayOptions};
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
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const JSON: &str = "application/json";
const SHEETS_KEPT: usize = 8;
const BLOCKS_FOUND: usize = 50;

/// The observers that a replay needs for a served page.
fn page_observers(process: &ProcessFacts) -> Observers {
    Observers::of(StackTimelines::new(process, false))
}

/// The routes of one served trace.
pub struct Routes<'a> {
    page: Arc<[u8]>,
    with_sources: bool,
    with_scans: bool,
    served: Mutex<Served<'a>>,
}

/// The latest run at the served path.
struct Served<'a> {
    watch: RunWatch,
    query: &'a Query,
    /// The run, or else why there is none to show yet.
    session: Result<Session<'a>, String>,
}

/// What a sheet is of.
#[derive(PartialEq)]
struct Question {
    heap: String,
    window: Window,
    /// The lasting name of the only process.
    process: Option<String>,
}

/// What is kept of one run.
struct Session<'a> {
    follower: Follower,
    /// Tells the run from all others.
    run: String,
    query: &'a Query,
    options: ProfileOptions,
    /// A number that goes up whenever the trace has grown. It starts at the time, so that a page can tell one server from the next.
    generation: u128,
    /// The latest page data of this generation, gzipped.
    sheets: VecDeque<(Question, Arc<[u8]>)>,
    /// All the source lines that the trace's frames have named so far.
    places: HashSet<SourceLine>,
    files: SourceFiles,
    /// Why the trace can no longer be followed, if so.
    failure: Option<String>,
}

impl<'a> Routes<'a> {
    /// Fails if there is a trace already, and the flags ask for something that it lacks.
    pub fn new(path: &Path, query: &'a Query, with_sources: bool, progress: Progress) -> Result<Self> {
        let mut page = Vec::new();
        html::write(&mut page, &PageContent::Served)?;
        let watch = RunWatch::new(path);
        let session = if watch.is_early() {
            query.profile_options(GroupBy::Site)?;
            warn(&format!("there is no trace in {} yet; waiting for one", path.display()));
            Err(format!("There is no trace in {} yet.", path.display()))
        } else {
            Ok(Session::start(path, query, progress)?)
        };
        Ok(Self {
            page: page.into(),
            with_sources,
            with_scans: false,
            served: Mutex::new(Served { watch, query, session }),
        })
    }

    /// Lets the page scan the running program, or not.
    pub fn with_scans(self, with_scans: bool) -> Self {
        Self { with_scans, ..self }
    }

    /// Other questions are answered while the scan goes on.
    fn scan(&self, request: &Request) -> Result<Response> {
        let mut served = self.served.lock().map_err(|_| anyhow!("an earlier request failed"))?;
        let order = match served.catch_up() {
            Ok(session) => ScanOrder::new(&session.follower.snapshot(), request.parameter("process").as_deref()),
            Err(refusal) => return Ok(refusal),
        };
        drop(served);
        order.carry_out().map(|()| Response::no_content())
    }

    /// Reads what the trace has gained, unless a request is doing so.
    pub fn catch_up(&self) {
        if let Ok(mut served) = self.served.try_lock() {
            _ = served.catch_up();
        }
    }

    pub fn answer(&self, request: &Request) -> Response {
        let route: fn(&mut Session<'a>, &Request) -> Result<Response> = match request.path.as_str() {
            "/" => return Response::new("text/html; charset=utf-8", self.page.clone()),
            "/api/sheet" => Session::sheet,
            "/api/status" => |session, _| Ok(session.with_status(Response::no_content())),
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
        let (mut served, waited) = match self.served.try_lock() {
            Ok(served) => (served, false),
            Err(_) => match self.served.lock() {
                Ok(served) => (served, true),
                Err(_) => return Response::error(500, "An earlier request failed; start the server again."),
            },
        };
        if waited && request.is_abandoned() {
            return Response::error(400, "The connection was closed while the request waited.");
        }
        let session = match served.catch_up() {
            Ok(session) => session,
            Err(refusal) => return refusal,
        };
        session.options.heap = request.parameter("heap").unwrap_or_else(|| session.query.heap.clone());
        route(session, request)
            .unwrap_or_else(|error| session.with_status(Response::error(400, &format!("{error:#}."))))
    }
}

impl<'a> Served<'a> {
    /// Goes on to a new run if there is one, and reads what the trace has gained.
    fn catch_up(&mut self) -> Result<&mut Session<'a>, Response> {
        if self.watch.has_news(self.session.is_err()) {
            // The old run gives back its memory first.
            self.session = Err(String::new());
            self.session = Session::start(self.watch.path(), self.query, SILENT)
                .map_err(|error| format!("The latest run cannot be shown yet: {error:#}."));
        }
        let session = self.session.as_mut().map_err(|why| Response::error(503, why))?;
        match session.catch_up() {
            Some(failure) => Err(Response::error(500, failure)),
            None => Ok(session),
        }
    }
}

impl<'a> Session<'a> {
    /// Fails if the flags ask for something that the trace lacks.
    fn start(path: &Path, query: &'a Query, progress: Progress) -> Result<Self> {
        let pipeline = query.symbols.open(&[path])?;
        let mut session = Self {
            run: format!("{:x}", pipeline.traces()[0].processes()[0].run),
            follower: Follower::start(pipeline, &query.replay_options(GroupBy::Site), page_observers, progress)?,
            query,
            options: query.profile_options(GroupBy::Site)?,
            generation: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros(),
            sheets: VecDeque::new(),
            places: HashSet::new(),
            files: SourceFiles { sysroot: query.symbols.sysroot.clone(), run_started: UNIX_EPOCH },
            failure: None,
        };
        session.sheet_of(Question { heap: query.heap.clone(), window: query.window(), process: None })?;
        Ok(session)
    }

    /// Says which edition of which run a response is about, and what has become of that run.
    fn with_status(&self, response: Response) -> Response {
        response
            .with_header("Tracker-Generation", self.generation.to_string())
            .with_header("Tracker-Run", self.run.clone())
            .with_header("Tracker-Standing", standing::of(&self.follower).to_owned())
    }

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
        if request.parameter("known").is_some_and(|known| known == self.generation.to_string()) {
            return Ok(self.with_status(Response::no_content()));
        }
        let moment = |name, default: &_| match request.parameter(name) {
            Some(text) => text.parse().map_err(|why| anyhow!("{name}: {why}")),
            None => Ok(Clone::clone(default)),
        };
        let window = Window { since: moment("since", &self.query.since)?, at: moment("at", &self.query.at)? };
        // In the whole run the page can pick a process's rows itself. Merged processes cannot be replayed alone.
        let process = request.parameter("process").filter(|name| !window.is_whole_run() && !name.starts_with("merged"));
        let gzipped = self.sheet_of(Question { heap: self.options.heap.clone(), window, process })?;
        let response = if request.header("accept-encoding").is_some_and(|codings| codings.contains("gzip")) {
            Response::new(JSON, gzipped).with_header("Content-Encoding", "gzip".to_owned())
        } else {
            let mut plain = Vec::new();
            GzDecoder::new(&*gzipped).read_to_end(&mut plain)?;
            Response::new(JSON, plain)
        };
        Ok(self.with_status(response))
    }

    /// The window for one process alone, in which another's mark is just its time; and the names and labels of all.
    fn narrowed(&self, window: &Window, name: &str) -> (Window, Vec<(String, String)>) {
        let processes = self.follower.snapshot().processes;
        let place = |moment: &Moment| {
            let Moment::Mark(label) = moment else { return moment.clone() };
            let time_in = |facts: &ProcessFacts| facts.marks.iter().find(|it| it.label == *label).map(|it| it.time_us);
            let is_own = processes.iter().any(|it| it.facts.lasting_name() == name && time_in(&it.facts).is_some());
            let first = processes.iter().filter_map(|process| time_in(&process.facts)).min();
            first.filter(|_| !is_own).map_or(moment.clone(), Moment::Time)
        };
        let all = processes.iter().map(|process| (process.facts.lasting_name(), process.label()));
        (Window { since: place(&window.since), at: place(&window.at) }, all.collect())
    }

    fn sheet_of(&mut self, question: Question) -> Result<Arc<[u8]>> {
        if let Some((_, kept)) = self.sheets.iter().find(|kept| kept.0 == question) {
            return Ok(kept.clone());
        }
        let Question { heap, window, process } = &question;
        let own = self.query.replay_options(GroupBy::Site);
        let (window, among) = match process.as_ref().map(|name| self.narrowed(window, name)) {
            Some((window, all)) => (window, Some(all)),
            None => (window.clone(), None),
        };
        // Any other window needs a replay of its own.
        let is_followed =
            process.is_none() && window == own.window && (window.is_whole_run() || *heap == self.query.heap);
        let (breakdown, findings) = if is_followed {
            self.follower.breakdown(&self.options)?
        } else {
            let options =
                ReplayOptions { window, heap: Some(heap.clone()), process: process.clone().or(own.process), ..own };
            let (snapshot, observers) = self.follower.pipeline.observe(&options, page_observers, SILENT)?;
            let timelines: Vec<_> = observers.iter().filter_map(Observers::get).collect();
            self.follower.pipeline.breakdown(&snapshot, &timelines, &self.options)?
        };
        self.note_places(&breakdown.profile.tree);
        self.files.run_started = breakdown.profile.started;
        let sheet = PageData::new(&breakdown, heap, !is_followed, FrameLimit::MAIN).with_findings(&findings);
        let sheet = sheet.served(&self.query.window(), among);
        let sheet = sheet.with_scans(&breakdown, &findings, FrameLimit::MAIN);
        let gzipped: Arc<[u8]> = html::compress(Vec::new(), &sheet, Compression::new(2))?.into();
        self.sheets.truncate(SHEETS_KEPT - 1);
        self.sheets.push_front((question, gzipped.clone()));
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
