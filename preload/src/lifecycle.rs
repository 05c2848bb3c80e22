//! When a process starts recording, and what a fork, an exec and an exit do to that.

use crate::annotations::{self, Symbols};
use crate::cold::{self, Cold, ColdCell, cold};
use crate::config::{self, Config, Run, Unwinder};
use crate::lane::Lanes;
use crate::local::local;
use crate::recorder::{self, ROOT, Recorder};
use crate::sys::descriptors::File;
use crate::sys::stderr::{self, printable, say};
use crate::sys::{self, heap, memory};
use crate::unwind::{self, Code, loaded};
use crate::writer::{Descriptors, Link, Opening, Place, Writer};
use crate::{attach, environment, inherited, next, sampler, selection, strays};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use track_format::journal::SLOT_BYTES;
use track_format::note::{Ending, Note};
use track_format::process::{Origin, ProcessStart};
use track_format::settings::{OutputFacts, expand_output};

/// What a forked child inherits.
struct Heritage {
    config: Config,
    run: OnceLock<Run>,
    allocator: Vec<u8>,
    hiding_allocator: Vec<u8>,
}

static HERITAGE: OnceLock<Heritage> = OnceLock::new();
/// This process, until a forked child puts itself here.
static LATEST_PROCESS: AtomicU64 = AtomicU64::new(0);

/// A filter forbids the recorder's system calls, here and in every forked child.
static SANDBOXED: AtomicBool = AtomicBool::new(false);

/// Called by the first hook or the constructor, whichever comes first, and again in each forked child.
#[cold]
pub fn start() {
    if SANDBOXED.load(Ordering::Relaxed) {
        return recorder::install(None);
    }
    // The child of a process that is or was attached to. It may be under a filter that no hook has seen.
    if attach::is_late() {
        memory::forget_mapped_bytes();
        inherited::release_in_child();
        return recorder::install(None);
    }
    next::resolve_allocator();
    let hiding = if HERITAGE.get().is_none() { next::overriding(c"malloc") } else { None };
    let started = cold(|cold| {
        if !recorder::was_tried() {
            arm_for_forks();
            recorder::install(match HERITAGE.get() {
                None => start_loaded(cold, hiding),
                Some(heritage) => start_forked(cold, heritage),
            });
        }
    });
    if started.is_none() {
        recorder::install(None);
    }
}

fn arm_for_forks() {
    ROOT.arm();
    cold::STATE.arm();
    heap::STATE.arm();
}

fn module_name(address: usize) -> Vec<u8> {
    match loaded::find(address).as_ref().map(loaded::Loaded::name) {
        Some(b"") => environment::program_name(),
        name => name.unwrap_or_default().to_vec(),
    }
}

/// Takes the place of [`start`] in a library that was loaded late. Such a one never prints.
pub fn stand_by() {
    arm_for_forks();
    std::panic::set_hook(Box::new(|_| recorder::abandon()));
}

/// A recorder with a run of its own, for the caller to install. `attended` makes a sampled call enter its hook.
pub fn open_attached(cold: &Cold, config: Config, path: &[u8], attended: bool) -> Result<&'static Recorder, String> {
    let allocator = module_name(next::malloc_address());
    let heritage =
        Box::leak(Box::new(Heritage { config, run: OnceLock::new(), allocator, hiding_allocator: Vec::new() }));
    selection::configure(&heritage.config, attended || may_call_hooks(&heritage.allocator));
    let place = Place { run: sys::random(), path: path.to_vec() };
    Ok(open(cold, heritage, Origin::Attach, place, Descriptors::default())?.0)
}

fn start_loaded(cold: &Cold, hiding: Option<usize>) -> Option<&'static Recorder> {
    stderr::remember();
    std::panic::set_hook(Box::new(|_| recorder::abandon()));
    let inherited = Run::inherited();
    let heritage = HERITAGE.get_or_init(|| Heritage {
        config: Config::from_environment(inherited.is_none()),
        run: OnceLock::new(),
        allocator: module_name(next::malloc_address()),
        hiding_allocator: hiding.map(module_name).unwrap_or_default(),
    });
    selection::configure(&heritage.config, may_call_hooks(&heritage.allocator));
    let pattern = heritage.config.output_pattern();
    let (origin, run) = match inherited {
        Some(run) if run.id != 0 && (heritage.config.children || run.first_pid == sys::pid()) => (Origin::Exec, run),
        Some(_) => return None,
        None => (
            Origin::First,
            Run { id: sys::random(), first_pid: sys::pid(), pattern_hash: config::hash(pattern), path: Vec::new() },
        ),
    };
    let path = if origin == Origin::First { output_path(pattern) } else { Ok(run.path.clone()) };
    let opened =
        path.and_then(|path| open(cold, heritage, origin, Place { run: run.id, path }, Descriptors::default()));
    match opened {
        Ok((recorder, path)) => {
            heritage.run.get_or_init(|| Run { path, ..run });
            Some(recorder)
        }
        Err(reason) => {
            say(&format!("not recording: {reason}"));
            heritage.run.get_or_init(|| Run { id: 0, ..run });
            None
        }
    }
}

/// A wrapper's `calloc` may call `malloc`. These allocators do no such thing.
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

fn start_forked(cold: &Cold, heritage: &'static Heritage) -> Option<&'static Recorder> {
    memory::forget_mapped_bytes();
    unwind::comparisons();
    inherited::release_in_child();
    if selection::mode().is_sampled() {
        sampler::reseed(&local().sampler, sys::random());
    }
    let lent = take_lent();
    let run = heritage.run.get().filter(|run| run.id != 0 && heritage.config.children)?;
    let parent = std::num::NonZero::new(LATEST_PROCESS.swap(0, Ordering::Relaxed))?;
    let opened = open(cold, heritage, Origin::Fork(parent.get()), Place { run: run.id, path: run.path.clone() }, lent);
    let refuse = |reason: &String| {
        strays::report();
        say(&format!("not recording process {}: {reason}", sys::pid()));
    };
    let (recorder, _) = opened.inspect_err(refuse).ok()?;
    annotations::announce_inherited(recorder, cold);
    Some(recorder)
}

/// Gives the recorder and the path that the trace turned out to have.
fn open(
    cold: &Cold,
    heritage: &'static Heritage,
    origin: Origin,
    place: Place,
    lent: Descriptors,
) -> Result<(&'static Recorder, Vec<u8>), String> {
    let config = &heritage.config;
    let start = ProcessStart {
        origin,
        pid: sys::pid(),
        parent_pid: rustix::process::getppid().map_or(0, |pid| pid.as_raw_pid() as u32),
        monotonic_us: sys::monotonic_us(),
        unix_time_us: sys::clock_us(libc::CLOCK_REALTIME),
        host: rustix::system::uname().nodename().to_bytes().to_vec(),
        command: vec![environment::program_name()],
        allocator: heritage.allocator.clone(),
        hiding_allocator: heritage.hiding_allocator.clone(),
        depth: config.depth as u32,
        interval_us: config.interval_us,
        sample_bytes: config.sample_bytes,
        paused: selection::mode().is_stopped(),
        ..ProcessStart::default()
    };
    let (process, pid, started_us, wanted) = (sys::random(), start.pid, start.monotonic_us, place.path.clone());
    let (link, place) = Link::open(cold, lent, Opening { process, start, place, stamps: config.stamps })?;
    if origin == Origin::First && place.path != wanted {
        say(&format!("{} belongs to another run; writing to {}", printable(&wanted), printable(&place.path)));
    }
    LATEST_PROCESS.store(process, Ordering::Relaxed);
    let (lanes, code, path) = (ColdCell::new(Lanes::default()), ColdCell::new(Code::new()), place.path.clone());
    let symbols = ColdCell::new(Symbols::default());
    Ok((Box::leak(Box::new(Recorder { config, place, process, pid, link, lanes, code, symbols, started_us })), path))
}

/// Lets descendants find the run. Not done by [`start`], which may be running inside `setenv`.
pub fn export_run() {
    if let Some(run) = HERITAGE.get().and_then(|heritage| heritage.run.get()) {
        cold(|_| {
            let value = run.to_variable();
            if environment::variable(Run::VARIABLE).as_ref() != Some(&value) {
                environment::export(Run::VARIABLE, &value);
            }
        });
    }
}

/// Runs `work` in cold work if this very process is recording, and then says if that made it stop.
pub fn with_recorder<T>(work: impl FnOnce(&'static Recorder, &Cold) -> T) -> Option<T> {
    let recorder = recorder::current().filter(|recorder| recorder.is_this_process());
    let result = recorder.and_then(|recorder| cold(|cold| work(recorder, cold)));
    recorder::report_stop();
    result
}

pub extern "C" fn before_fork() {
    if recorder::has_stopped() {
        LATEST_PROCESS.store(0, Ordering::Relaxed);
    }
    with_recorder(|recorder, cold| {
        strays::prepare(cold);
        inherited::hold_for_fork(cold);
        if recorder.config.children && !recorder.place.is_reachable() {
            let Descriptors { trace, journal, .. } = recorder.link.borrow(cold, Writer::admit_guest);
            if trace.is_none() {
                let reason = b"a forked child could not be given the trace";
                recorder.link.call(cold, |writer| writer.note(&Note::Lost { reason }));
            }
            local().lent.set([trace, journal].map(|file| file.map_or(0, |file| file.into_raw() + 1)));
        }
    });
}

fn take_lent() -> Descriptors {
    // SAFETY: `before_fork` gave up these descriptors, and they are taken once.
    let [trace, journal] = local().lent.take().map(|fd| (fd != 0).then(|| unsafe { File::from_raw(fd - 1) }));
    Descriptors { trace, journal, proc_directory: None }
}

pub extern "C" fn after_fork_in_parent() {
    inherited::release();
    drop(take_lent());
    if local().daemonising.get() {
        end(Ending::Exit);
    }
}

pub extern "C" fn after_fork_in_child() {
    let local = local();
    local.daemonising.set(false);
    local.exiting.set(false);
    local.ticket.set(0);
    if SANDBOXED.load(Ordering::Relaxed) {
        return;
    }
    if recorder::installed().is_some_and(|recorder| !recorder.is_this_process()) {
        // SAFETY: the child has one thread, and these hold only atomics and cells.
        unsafe {
            ROOT.wipe();
            cold::STATE.wipe();
            heap::STATE.wipe();
        }
    }
    if recorder::was_tried() {
        return;
    }
    // SAFETY: a lane is freed only after its thread has left it, and a child inherits their memory.
    let interrupted =
        unsafe { local.lane.get().cast::<crate::lane::Lane>().as_ref() }.filter(|_| local.guard.get() != 0);
    if let Some(chunk) = interrupted.and_then(|lane| lane.log.chunk()) {
        // SAFETY: a signal handler forked inside a hook, which may resume. The child has nothing mapped there yet.
        unsafe { memory::blank(chunk.start(), SLOT_BYTES) };
    }
    start();
    attach::tidy();
}

/// Writes everything out, and keeps the writer from starting a write that the process's end would tear.
pub fn end(how: Ending) {
    crate::gpu::before_end();
    with_recorder(|recorder, cold| {
        let compared = (recorder.config.unwinder == Unwinder::Compare).then(unwind::comparisons);
        let alone = recorder.lanes.get(cold).len() <= 1;
        recorder.link.call(cold, |writer| {
            compared.inspect(|&(stacks, differences)| writer.note(&Note::UnwindersCompared { stacks, differences }));
            writer.end(how, alone);
        });
        compared.inspect(|(stacks, differences)| say(&format!("{stacks} stacks compared, {differences} differ")));
    });
}

/// Starts or stops the recording of allocations, and tells whether it could.
pub fn set_recording(on: bool) -> bool {
    with_recorder(|recorder, cold| recorder.link.call(cold, |writer| writer.set_recording(on))).flatten().is_some()
}

pub fn is_sandboxed() -> bool {
    SANDBOXED.load(Ordering::Relaxed)
}

/// Stops for good, so that no hook makes a system call of its own from here on.
pub fn enter_sandbox() {
    let reason = "the program has installed a seccomp filter that forbids the recorder's system calls";
    if recorder::current().is_none_or(Recorder::is_this_process) {
        with_recorder(|recorder, cold| recorder.link.shut_down(cold, reason));
        SANDBOXED.store(true, Ordering::Relaxed);
    }
}

/// The writer must not outlive the program's last thread, and without /proc it cannot tell when that has gone.
pub fn before_bare_thread_exit() {
    with_recorder(|recorder, cold| {
        if recorder.link.call(cold, |writer| writer.proc_directory().is_none()) != Some(true) {
            return;
        }
        if recorder.lanes.get(cold).len() <= 1 && sys::tid() == recorder.pid {
            exit();
            recorder.link.dismiss_thread(cold);
        } else {
            recorder.link.shut_down(cold, "a thread left by the bare exit call, and /proc is out of reach");
        }
    });
}

/// The process goes on after all.
pub fn resume() {
    with_recorder(|recorder, cold| recorder.link.call(cold, Writer::resume));
}

/// Ends the trace, though handlers that were registered before the library's have yet to run.
pub fn exit() {
    let local = local();
    if recorder::has_stopped() {
        recorder::report_stop();
    } else if recorder::current().is_none_or(Recorder::is_this_process) && !local.exiting.replace(true) {
        local.ticket.set(0);
        end(Ending::Exit);
    }
}

pub fn write_late_event() {
    with_recorder(|recorder, cold| recorder.link.call(cold, Writer::write_out));
}
