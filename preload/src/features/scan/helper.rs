//! The helper: a short-lived process that shares the program's memory, stops its threads and forks the copy.
//!
//! A thread cannot trace its own process, hence a process. It and the copy are the writer's children and end without
//! a signal, so the program's `wait` and `SIGCHLD` handler never meet them.

use super::parking;
use super::request::Request;
use super::threads::{self, State, Thread, ThreadTable};
use crate::base::arch::{self, PAGE, syscall};
use crate::base::local::{Role, local};
use crate::base::sys::descriptors::File;
use crate::base::sys::{self, futex, memory, task};
use crate::output::order::order;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal};
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};
use track_format::scan::{Obstacle, Trigger};

const STACK: usize = 512 << 10;
/// The room for threads that are started while the others are being stopped.
const SPARE_THREADS: usize = 1024;
/// The time between looks at the helper.
const POLL_US: u64 = 100;
/// The time after which the helper is given up, for a scan that was not asked for and for one that was.
const UNASKED_PATIENCE_US: u64 = 3_000_000;
const ASKED_PATIENCE_US: u64 = 30_000_000;
/// The most of that which one look uses up, since the whole job may have been stopped meanwhile.
const LONGEST_POLL_US: u64 = 100_000;

/// The outcome of the helper's work.
#[derive(Clone, Copy)]
pub struct Frozen {
    pub copy: u32,
    /// A stamp above those of the events before the instant, and below those of the events after it.
    pub stamp: u64,
    pub time_us: u64,
    pub pause_us: u64,
}

/// What the copy needs from the writer.
#[derive(Clone, Copy)]
pub struct CopyInputs<'a> {
    /// The program's folder in /proc.
    pub process: BorrowedFd<'a>,
    /// The program's memory that a fork does not copy.
    pub withheld: &'a [Range<usize>],
    pub pipe: BorrowedFd<'a>,
}

/// The function that the copy runs.
pub type CopyBody = fn(Request, CopyInputs, &ThreadTable) -> !;

/// The helper's instructions and its result. They are on the writer's stack, which the copy does not get.
struct Job<'a> {
    request: Request,
    inputs: CopyInputs<'a>,
    body: CopyBody,
    task: BorrowedFd<'a>,
    table: Option<ThreadTable<'a>>,
    may_detain: bool,
    result: Result<Frozen, Obstacle>,
}

/// 1 once the writer has allowed the helper to trace.
static MAY_TRACE: AtomicU32 = AtomicU32::new(0);

/// The helper's memory, which the copy inherits: a stack, thread-locals, a control block and the table of threads.
struct Workspace {
    start: NonNull<u8>,
    bytes: usize,
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // SAFETY: `freeze` mapped it, and drops it only once the helper has exited.
        unsafe { memory::unmap(self.start, self.bytes) };
    }
}

/// Forks a frozen copy of the process, which runs `body`. Only the writer's own thread may call it.
pub fn freeze(request: Request, inputs: CopyInputs, threads: usize, body: CopyBody) -> Result<Frozen, Obstacle> {
    let task = File::open_in(inputs.process, b"task", OFlags::DIRECTORY).map_err(|_| Obstacle::NoProc)?;
    let locals = task::locals_bytes();
    let capacity = threads + SPARE_THREADS;
    let bytes = STACK + locals + PAGE + capacity * size_of::<Thread>();
    let workspace = Workspace { start: memory::map(bytes).ok_or(Obstacle::NoMemory)?, bytes };
    // SAFETY: the parts lie one after another within the new mapping, at multiples of a page, and zeroes are valid
    // threads. The mapping outlives `job`.
    let (stack_top, thread_pointer, slots) = unsafe {
        let thread_pointer = workspace.start.add(STACK + locals);
        arch::prepare_thread_pointer(thread_pointer.cast().as_ptr());
        let slots = std::slice::from_raw_parts_mut(thread_pointer.add(PAGE).cast().as_ptr(), capacity);
        (workspace.start.add(STACK).as_ptr(), thread_pointer.cast().as_ptr(), slots)
    };
    let control_blocks = threads::find_control_blocks(task.as_fd());
    let has_handler = request.trigger == Trigger::Exit && parking::install();
    let table = ThreadTable {
        pid: request.recorder.pid,
        exempt: [sys::tid(), request.caller.map_or(0, |caller| caller.tid)],
        may_signal: has_handler && !request.is_unasked(),
        control_blocks: &control_blocks,
        slots,
        count: 0,
        is_incomplete: false,
    };
    let mut job = Job {
        request,
        inputs,
        body,
        task: task.as_fd(),
        table: Some(table),
        may_detain: has_handler,
        result: Err(Obstacle::Interrupted),
    };
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SETTLS | libc::CLONE_UNTRACED;
    MAY_TRACE.store(0, Ordering::Relaxed);
    // SAFETY: the stack and the thread pointer are the helper's alone. They and `job` are left alone until it has
    // exited. It inherits the writer's mask, which blocks every signal.
    let helper = unsafe {
        arch::clone_thread(flags, stack_top, std::ptr::null_mut(), thread_pointer, run, &raw mut job as usize)
    };
    if helper <= 0 {
        return Err(Obstacle::NoFork);
    }
    // SAFETY: it touches no memory. Yama lets a process trace its parent only with this leave, which ends with it.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, helper as usize]) };
    MAY_TRACE.store(1, Ordering::Release);
    futex::wake(&MAY_TRACE);
    let has_finished =
        await_exit(helper as u32, if request.is_unasked() { UNASKED_PATIENCE_US } else { ASKED_PATIENCE_US });
    if !has_finished {
        end(helper as u32);
    }
    parking::release();
    if has_finished { job.result } else { Err(Obstacle::Interrupted) }
}

/// Tells whether the helper exits in time. Its fork can wait for a stopped thread, such as one that serves a userfaultfd.
fn await_exit(helper: u32, mut patience_us: u64) -> bool {
    while patience_us > 0 {
        let began_us = sys::monotonic_us();
        futex::sleep(POLL_US);
        if reap(helper, libc::WNOHANG) {
            return true;
        }
        patience_us = patience_us.saturating_sub((sys::monotonic_us() - began_us).min(LONGEST_POLL_US));
    }
    false
}

/// Tells whether a child of the writer's has exited. It has also if the program's own `wait` has taken it.
fn reap(child: u32, options: c_int) -> bool {
    loop {
        // SAFETY: with null pointers the kernel writes nothing.
        let result = unsafe { syscall(libc::SYS_wait4, [child as usize, 0, (libc::__WALL | options) as usize, 0]) };
        if result != -libc::EINTR as isize {
            return result != 0;
        }
    }
}

/// Ends a child of the writer's, and waits until it is gone.
pub fn end(child: u32) {
    // The number is certain to be the child's only while it has not been waited for.
    if let Some(pid) = Pid::from_raw(child as i32).filter(|_| !reap(child, libc::WNOHANG)) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
        reap(child, 0);
    }
}

/// Makes the calling child of process `parent` end when the writer does, or ends it if that has happened.
fn end_with(parent: u32) {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    if rustix::process::getppid().is_none_or(|pid| pid.as_raw_pid() as u32 != parent) {
        task::exit(0);
    }
}

extern "C" fn run(job: usize) -> ! {
    // SAFETY: `freeze` passes its `Job`, and touches it only after this process has exited.
    let job = unsafe { &mut *(job as *mut Job) };
    local().role.set(Role::Writer);
    local().guard.set(usize::MAX);
    // These move to the helper's stack, for the copy's sake.
    let request = job.request;
    let inputs = job.inputs;
    let body = job.body;
    let Some(mut table) = job.table.take() else { task::exit(0) };
    end_with(table.pid);
    while MAY_TRACE.load(Ordering::Acquire) == 0 {
        futex::wait(&MAY_TRACE, 0, 1000);
    }
    let time_us = request.recorder.time_us();
    table.stop_all(job.task);
    if request.is_unasked() && table.threads().iter().any(|thread| thread.state == State::Running) {
        table.release_all();
        job.result = Err(Obstacle::NoPtrace);
        task::exit(0);
    }
    let stamp = order().next();
    // SAFETY: this is a fork, with no handlers. The child goes on with its own copy of this stack, and never uses `job`.
    let copy = unsafe { syscall(libc::SYS_clone, [(libc::CLONE_PARENT | libc::CLONE_UNTRACED) as usize]) };
    if copy == 0 {
        end_with(table.pid);
        body(request, inputs, &table);
    }
    if job.may_detain {
        table.detain_all();
    }
    table.release_all();
    let pause_us = request.recorder.time_us() - time_us;
    job.result =
        if copy > 0 { Ok(Frozen { copy: copy as u32, stamp, time_us, pause_us }) } else { Err(Obstacle::NoFork) };
    task::exit(0)
}
