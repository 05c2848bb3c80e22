//! Starting to record: in a new program, in a forked child, or on attaching.

use super::invitation;
use super::sandbox::is_sandboxed;
use crate::base::cold::{self, Cold, ColdCell, cold};
use crate::base::config::{self, Config, Run};
use crate::base::local::local;
use crate::base::status::{self, STATUS};
use crate::base::sys::descriptors::File;
use crate::base::sys::stderr::{self, printable, say};
use crate::base::sys::{self, heap, memory};
use crate::base::{arch, environment, glibc, inherited, loader, real};
use crate::core::recorder::{self, Recorder};
use crate::core::{events, sampler, selection};
use crate::output::order::ORDER;
use crate::output::{Descriptors, Room, TraceLocation, WriterHandle, WriterSetup, lost_children};
use crate::stack::{self, ModuleRegistry, StartTimes};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use track_format::process::{Origin, Platform, ProcessStart, RunId};
use track_format::settings::{OutputFacts, expand_output};

crate::base::sys::seccomp::system_calls![SYS_getppid, SYS_uname];

/// The settings that a forked child inherits.
struct InheritedConfig {
    config: Config,
    run: OnceLock<Run>,
    allocator: Vec<u8>,
    hiding_allocator: Vec<u8>,
    started: StartTimes,
}

static INHERITED_CONFIG: OnceLock<InheritedConfig> = OnceLock::new();
/// The id of this process's recorder. A forked child finds its parent's here, and then puts its own.
pub(super) static LATEST_PROCESS: AtomicU64 = AtomicU64::new(0);
/// Whether the library records only on request, here and in every forked child.
static STANDING_BY: AtomicBool = AtomicBool::new(false);
/// The settings of the latest attachment, which are never freed.
static ATTACHMENT: AtomicPtr<InheritedConfig> = AtomicPtr::new(null_mut());
/// Whether a child that is forked now joins that attachment.
static PASSED_ON: AtomicBool = AtomicBool::new(false);

/// Starts recording. The first hook or the constructor calls it, whichever comes first, and so does each forked child.
#[cold]
pub fn start() {
    if is_sandboxed() {
        return recorder::install(None);
    }
    if !glibc::is_present() {
        real::resolve_allocator();
        return recorder::install(None);
    }
    // SAFETY: null, or settings that are never freed.
    let attachment = unsafe { ATTACHMENT.load(Ordering::Acquire).as_ref() };
    let attachment = attachment.filter(|_| PASSED_ON.load(Ordering::SeqCst));
    // The child of a process that is not attached to just now. It may be under a filter that no hook has seen.
    if is_standing_by() && attachment.is_none() {
        memory::forget_mapped_bytes();
        inherited::release_in_child();
        return recorder::install(None);
    }
    if attachment.is_none() {
        real::resolve_allocator();
    }
    let inherited = || attachment.or(INHERITED_CONFIG.get());
    let hiding = if inherited().is_none() { real::overriding(c"malloc") } else { None };
    let started = cold(|cold| {
        if !status::was_tried() {
            arm_for_forks();
            recorder::install(match inherited() {
                None => start_loaded(cold, hiding),
                Some(settings) => start_forked(cold, settings),
            });
        }
    });
    if started.is_none() {
        recorder::install(None);
    }
}

fn arm_for_forks() {
    STATUS.arm();
    ORDER.arm();
    cold::STATE.arm();
    heap::STATE.arm();
}

/// Resets what [`arm_for_forks`] asked the kernel to, which one before 4.14 does not.
///
/// # Safety
/// The process has one thread.
pub(super) unsafe fn wipe_after_fork() {
    // SAFETY: by the caller, and these hold only atomics and cells.
    unsafe {
        STATUS.wipe();
        ORDER.wipe();
        cold::STATE.wipe();
        heap::STATE.wipe();
    }
}

fn module_name(address: usize) -> Vec<u8> {
    match loader::find(address).as_ref().map(loader::LoadedModule::name) {
        Some(b"") => environment::program_name(),
        name => name.unwrap_or_default().to_vec(),
    }
}

/// Takes the place of [`start`] in a library that was loaded late. Such a one never prints.
pub fn stand_by() {
    STANDING_BY.store(true, Ordering::Relaxed);
    arm_for_forks();
    std::panic::set_hook(Box::new(|_| status::abandon()));
}

/// Tells whether the library came by way of `tracker attach`, to this process or to an ancestor.
pub fn is_standing_by() -> bool {
    STANDING_BY.load(Ordering::Relaxed)
}

/// Makes forked children join the latest attachment, or no longer. They may only while every call leads to the hooks.
pub fn pass_on_attachment(on: bool) {
    PASSED_ON.store(on, Ordering::SeqCst);
}

/// Opens a recorder that joins `run`, or else has a run of its own, for the caller to install. `always_enter` makes a
/// sampled call enter its hook.
pub fn open_attached(
    cold: &Cold,
    config: Config,
    path: &[u8],
    run: Option<RunId>,
    always_enter: bool,
) -> Result<&'static Recorder, String> {
    let location = TraceLocation { run: run.unwrap_or(0), path: path.to_vec() };
    open_attachment(cold, config, Origin::Attach, location, None, always_enter)
}

/// Opens a recorder for an attachment. A location whose run is 0 asks for a new run.
fn open_attachment(
    cold: &Cold,
    config: Config,
    origin: Origin,
    location: TraceLocation,
    hiding: Option<usize>,
    always_enter: bool,
) -> Result<&'static Recorder, String> {
    let settings: &InheritedConfig = Box::leak(Box::new(InheritedConfig {
        config,
        run: OnceLock::new(),
        allocator: module_name(real::malloc_address()),
        hiding_allocator: hiding.map(module_name).unwrap_or_default(),
        started: StartTimes::now(origin == Origin::Exec),
    }));
    selection::configure(&settings.config, always_enter || may_call_hooks(&settings.allocator));
    let TraceLocation { run, path } = location;
    let run_at = |id, path| Run { id, first_pid: 0, pattern_hash: 0, path };
    let id = if run == 0 { sys::random() } else { settings.run.get_or_init(|| run_at(run, path.clone())).id };
    let (recorder, path) = open(cold, settings, origin, TraceLocation { run: id, path }, Descriptors::default())?;
    settings.run.get_or_init(|| run_at(id, path));
    ATTACHMENT.store(std::ptr::from_ref(settings).cast_mut(), Ordering::Release);
    Ok(recorder)
}

fn start_loaded(cold: &Cold, hiding: Option<usize>) -> Option<&'static Recorder> {
    if let Some((config, location)) = invitation::received() {
        stand_by();
        let recorder = open_attachment(cold, config, Origin::Exec, location, hiding, false).ok();
        pass_on_attachment(recorder.is_some());
        return recorder;
    }
    stderr::remember();
    std::panic::set_hook(Box::new(|_| status::abandon()));
    let inherited_run = Run::inherited();
    let settings = INHERITED_CONFIG.get_or_init(|| InheritedConfig {
        config: Config::from_environment(inherited_run.is_none()),
        run: OnceLock::new(),
        allocator: module_name(real::malloc_address()),
        hiding_allocator: hiding.map(module_name).unwrap_or_default(),
        started: StartTimes::now(true),
    });
    selection::configure(&settings.config, may_call_hooks(&settings.allocator));
    let pattern = settings.config.output_pattern();
    let (origin, run) = match inherited_run {
        Some(run) if run.id != 0 && (settings.config.children || run.first_pid == sys::pid()) => (Origin::Exec, run),
        Some(_) => return None,
        None => (
            Origin::First,
            Run { id: sys::random(), first_pid: sys::pid(), pattern_hash: config::hash(pattern), path: Vec::new() },
        ),
    };
    let path = if origin == Origin::First { output_path(pattern) } else { Ok(run.path.clone()) };
    let opened =
        path.and_then(|path| open(cold, settings, origin, TraceLocation { run: run.id, path }, Descriptors::default()));
    match opened {
        Ok((recorder, path)) => {
            settings.run.get_or_init(|| Run { path, ..run });
            Some(recorder)
        }
        Err(reason) => {
            if !reason.is_empty() {
                say(&format!("not recording: {reason}"));
            }
            settings.run.get_or_init(|| Run { id: 0, ..run });
            None
        }
    }
}

/// Tells whether the allocator may call the hooks itself, as a wrapper's `calloc` may call `malloc`.
fn may_call_hooks(allocator: &[u8]) -> bool {
    let name = allocator.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    !["libc.so", "libjemalloc", "libtcmalloc", "libmimalloc"].iter().any(|known| name.starts_with(known.as_bytes()))
}

fn output_path(pattern: &[u8]) -> Result<Vec<u8>, String> {
    let (program, system) = (environment::program_name(), rustix::system::uname());
    let facts = OutputFacts {
        pid: sys::pid(),
        program: &program,
        host: system.nodename().to_bytes(),
        variable: &environment::variable,
    };
    let path =
        expand_output(pattern, &facts).map_err(|reason| format!("TRACK_OUTPUT={}: {reason}", printable(pattern)))?;
    if path.starts_with(b"/") {
        return Ok(path);
    }
    let directory = rustix::process::getcwd(Vec::new());
    let directory =
        directory.map_err(|error| format!("cannot find the working directory: {}", sys::describe(error)))?;
    Ok([directory.as_bytes().strip_suffix(b"/").unwrap_or(directory.as_bytes()), b"/", &path].concat())
}

fn start_forked(cold: &Cold, settings: &'static InheritedConfig) -> Option<&'static Recorder> {
    memory::forget_mapped_bytes();
    stack::comparisons();
    inherited::release_in_child();
    if selection::mode().is_sampled() {
        sampler::reseed(&local().sampler, sys::random());
    }
    let lent = take_lent();
    let run = settings.run.get().filter(|run| run.id != 0 && settings.config.children)?;
    let parent = std::num::NonZero::new(LATEST_PROCESS.swap(0, Ordering::Relaxed))?;
    let opened =
        open(cold, settings, Origin::Fork(parent.get()), TraceLocation { run: run.id, path: run.path.clone() }, lent);
    match opened {
        Ok((recorder, _)) => {
            for callback in events::ON_FORK.iter() {
                callback(recorder, cold);
            }
            Some(recorder)
        }
        Err(reason) => {
            lost_children::report();
            if !reason.is_empty() && !is_standing_by() {
                say(&format!("not recording process {}: {reason}", sys::pid()));
            }
            None
        }
    }
}

/// Takes the descriptors that the parent set aside for a child that cannot open the trace.
pub(super) fn take_lent() -> Descriptors {
    // SAFETY: `before_fork` gave up these descriptors, and they are taken once.
    let [trace, journal] = local().lent.take().map(|fd| (fd != 0).then(|| unsafe { File::from_raw(fd - 1) }));
    Descriptors { trace, journal, proc_directory: None }
}

/// Gives the recorder and the path that the trace turned out to have.
fn open(
    cold: &Cold,
    settings: &'static InheritedConfig,
    origin: Origin,
    location: TraceLocation,
    lent: Descriptors,
) -> Result<(&'static Recorder, Vec<u8>), String> {
    let config = &settings.config;
    let start = ProcessStart {
        origin,
        pid: sys::pid(),
        parent_pid: rustix::process::getppid().map_or(0, |pid| pid.as_raw_pid() as u32),
        monotonic_us: sys::monotonic_us(),
        unix_time_us: sys::clock_us(libc::CLOCK_REALTIME),
        host: rustix::system::uname().nodename().to_bytes().to_vec(),
        command: vec![environment::program_name()],
        allocator: settings.allocator.clone(),
        hiding_allocator: settings.hiding_allocator.clone(),
        depth: config.depth as u32,
        interval_us: config.interval_us.unwrap_or(config::DEFAULT_INTERVAL_US),
        sample_bytes: config.sample_bytes,
        paused: selection::mode().is_stopped(),
        ..ProcessStart::default()
    };
    let process = sys::random();
    let pid = start.pid;
    let started_us = start.monotonic_us;
    let wanted = location.path.clone();
    let setup = WriterSetup {
        process,
        start,
        platform: Platform { architecture: arch::NAME.to_owned(), page_size: arch::PAGE as u64 },
        joins_attachment: is_standing_by() && settings.run.get().is_some(),
        location,
        room: Room { cap: config.max_size, keep_free: config.keep_free },
        stamps: config.stamps,
        hooks_date_events: config.sample_bytes != 0 && config.interval_us.is_none(),
        switch_recording: selection::set_recording,
    };
    let (writer, location) = WriterHandle::open(cold, lent, setup, config.thread)?;
    if origin == Origin::First && location.path != wanted {
        say(&format!("{} belongs to another run; writing to {}", printable(&wanted), printable(&location.path)));
    }
    LATEST_PROCESS.store(process, Ordering::Relaxed);
    let modules = ModuleRegistry::new(process, settings.started, Box::new(writer));
    let buffers = ColdCell::new(Default::default());
    let path = location.path.clone();
    Ok((Box::leak(Box::new(Recorder { config, location, process, pid, writer, buffers, modules, started_us })), path))
}

/// Does the part of starting that is not safe inside an allocator call, where [`start`] usually runs.
pub fn finish_start() {
    export_run();
    if let Some(recorder) = recorder::current() {
        for callback in events::ON_START.iter() {
            callback(recorder);
        }
    }
}

/// Lets descendants find the run. [`start`] cannot, since it may be running inside `setenv`.
fn export_run() {
    if let Some(run) = INHERITED_CONFIG.get().and_then(|settings| settings.run.get()) {
        cold(|_| {
            let value = run.to_variable();
            if environment::variable(Run::VARIABLE).as_ref() != Some(&value) {
                environment::export(Run::VARIABLE, &value);
            }
        });
    }
}
