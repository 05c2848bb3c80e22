//! What CUPTI tells of the program's calls, on the thread that makes them.

use super::abi::{
    self, Arguments, Call, CallbackData, CopyForm, Location, PhysicalProperties, PoolProperties, ResourceData,
    StateData,
};
use super::copies;
use super::cupti::{CuptiCallback, Subscriber};
use super::memory::{GpuBlocks, GpuPlace, Serial, TraceSink, next_serial};
use super::paging::{self, PAGING};
use super::problem::GpuProblem;
use super::session::{Session, session};
use crate::base::arch::{Caller, pass_caller};
use crate::base::cold::cold;
use crate::base::inherited::cold_between_forks;
use crate::base::real;
use crate::core::entry::with_buffer_even_in_allocator;
use crate::core::selection::mode;
use crate::features::annotations::{self, Annotation};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use track_format::note::GpuMemory;

pub const ENTRY: CuptiCallback = pass_caller!(on_callback);

/// How many streams are being captured into graphs.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

pub fn enable(session: &Session, subscriber: Subscriber) {
    let calls = abi::CALL_IDS.iter().map(|&id| (abi::DRIVER_DOMAIN, id, id <= abi::LAST_REQUIRED_CALL));
    let resources = [abi::CONTEXT_ENDING, abi::STREAM_CREATED, abi::STREAM_ENDING];
    let others = resources.map(|id| (abi::RESOURCE_DOMAIN, id, true));
    for (domain, id, required) in calls.chain(others).chain([(abi::STATE_DOMAIN, abi::FATAL_ERROR, false)]) {
        if let (Err(error), true) = (session.cupti.enable(subscriber, domain, id), required) {
            GpuProblem::NotRecording.report(format_args!("CUPTI refuses callback {id} of domain {domain}: {error}"));
        }
    }
}

unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, data: *const c_void, caller: Caller) {
    let Some(session) = session().filter(|_| !data.is_null()) else { return };
    let event = CallbackContext { session, caller };
    // SAFETY: the domain tells the type of the data, which lasts for the callback.
    unsafe {
        match (domain, abi::call_of(id)) {
            (abi::DRIVER_DOMAIN, Some(call)) => event.call(call, &*data.cast()),
            (abi::RESOURCE_DOMAIN, _) => event.resource(id, &*data.cast()),
            (abi::STATE_DOMAIN, _) if id == abi::FATAL_ERROR => {
                PAGING.close();
                let error = session.cupti.error((*data.cast::<StateData>()).result);
                GpuProblem::NotRecording.report(format_args!("CUPTI has given up in mid-run: {error}"));
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
struct CallbackContext {
    session: &'static Session,
    caller: Caller,
}

impl CallbackContext {
    /// Changes the table and the trace in one piece of cold work, so that both have the same order.
    fn change(self, change: impl FnOnce(&mut GpuBlocks, &mut TraceSink)) {
        let Self { session, caller } = self;
        let (mut time, mut was_searched) = (paging::time_note(), false);
        with_buffer_even_in_allocator(caller, |buffer| {
            let Some(buffer) = buffer else { return };
            let mut record = |annotation: Annotation| {
                let mut from = caller;
                if matches!(annotation, Annotation::Alloc { .. }) && session.recorder.config.depth > 0 {
                    let (found, searched) = buffer.unwinder.leave(caller, &session.between, &mut buffer.log);
                    from = found;
                    was_searched = searched;
                }
                if let Some(note) = time.take() {
                    buffer.log.note(&note);
                }
                annotations::record(buffer, annotation, from);
            };
            cold_between_forks(|cold| {
                change(&mut session.memory.get(cold), &mut TraceSink { cold, record: &mut record })
            });
        });
        if was_searched {
            let reason = "the driver has no unwind tables, so the callers of GPU allocations were found by searching \
                          the stack, and may be wrong";
            GpuProblem::SearchedStacks.report(format_args!("{reason}"));
        }
    }

    /// Handles a change to a context or a stream. The driver says when a context really ends, so the references to a
    /// primary one need no counting here.
    fn resource(self, id: u32, &ResourceData { context, stream }: &ResourceData) {
        match id {
            // What the runtime tears down at exit was not freed by the program.
            abi::CONTEXT_ENDING if !self.session.exiting.load(Ordering::Relaxed) => {
                self.change(|memory, trace| memory.destroy_context(context, trace));
            }
            abi::STREAM_CREATED => {
                let device = self.session.cupti.device_of(context);
                self.change(|memory, _| memory.streams.extend(device.map(|device| (stream, device))));
            }
            abi::STREAM_ENDING => self.change(|memory, _| _ = memory.streams.remove(&stream)),
            _ => {}
        }
    }

    /// # Safety
    /// The data is that of this call.
    unsafe fn call(self, call: Call, data: &CallbackData) {
        PAGING.start(self.session, false);
        // SAFETY: both pointers are null or last for the callback; the result is read only as the call returns.
        let (scratch, succeeded) =
            unsafe { (data.scratch.as_mut(), data.site != abi::AT_ENTRY && succeeded(data.result)) };
        if data.site == abi::AT_ENTRY {
            if let Some(began) = scratch {
                *began = next_serial();
            }
            if call == Call::End {
                PAGING.flush_in_call(self.session);
            }
        } else if call == Call::EndCapture {
            // A capture ends even if that fails.
            let _ = CAPTURES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
        } else if succeeded && !data.arguments.is_null() {
            let began = scratch.map(|began| *began).filter(|&began| began != 0).unwrap_or(Serial::MAX);
            // SAFETY: by the caller.
            unsafe { self.returned(call, Arguments(data.arguments), data.context, began) };
        }
    }

    /// # Safety
    /// These are the arguments of this call, which has succeeded.
    unsafe fn returned(self, call: Call, arguments: Arguments, context: u64, began: Serial) {
        if is_capturing() && matches!(call, Call::AllocateInStream | Call::AllocateFromPool) {
            report_graphs();
        }
        let device = || self.session.cupti.device_of(context).unwrap_or(0);
        let allocate = |memory, address, size| {
            let place = GpuPlace { memory, device: device() };
            self.allocate(place, |memory, trace| memory.allocate(place, address, size, Some(context), trace));
        };
        let add_pool = |pool, place| self.change(|memory, _| _ = memory.pools.insert(pool, (place, next_serial())));
        // SAFETY: by the caller, and the table in `abi` has these arguments.
        unsafe {
            let word = |position| arguments.get::<u64>(position);
            let output = |position| arguments.item::<u64>(position, 0);
            match call {
                Call::Allocate => allocate(GpuMemory::Device, output(0), word(1)),
                Call::AllocatePitched => allocate(GpuMemory::Device, output(0), output(1).saturating_mul(word(3))),
                Call::AllocateManaged => allocate(GpuMemory::Managed, output(0), word(1)),
                Call::AllocatePinned => allocate(GpuMemory::Pinned, output(0), word(1)),
                Call::AllocateInStream => self.allocate_in_stream(output(0), word(1), 0, word(2), device()),
                Call::AllocateFromPool => self.allocate_in_stream(output(0), word(1), word(2), word(3), device()),
                Call::Free => self.change(|memory, trace| memory.vacate(word(0), 1, began, trace)),
                Call::CreatePool => {
                    let PoolProperties { kind, location, .. } = arguments.item(1, 0);
                    add_pool(output(0), place_of(kind, location, device));
                }
                Call::GetDevicePool => {
                    add_pool(output(0), GpuPlace { memory: GpuMemory::Device, device: arguments.get(1) });
                }
                Call::GetPool => add_pool(output(0), place_of(arguments.get(2), arguments.item(1, 0), device)),
                Call::DestroyPool => {
                    self.change(|memory, _| memory.pools.retain(|&pool, it| pool != word(0) || it.1 > began));
                }
                Call::CreatePhysical => {
                    let PhysicalProperties { kind, location, .. } = arguments.item(2, 0);
                    let place = place_of(kind, location, device);
                    self.allocate(place, |memory, trace| memory.create_physical(place, output(0), word(1), trace));
                }
                Call::RetainPhysical => self.change(|memory, _| memory.retain_physical(output(0))),
                Call::ReleasePhysical => self.change(|memory, trace| memory.release_physical(word(0), began, trace)),
                Call::Map => self.change(|memory, trace| memory.map(word(0), word(1), word(2), word(3), trace)),
                Call::Unmap => self.change(|memory, trace| memory.vacate(word(0), word(1), began, trace)),
                Call::Copy(form) => self.copy(form, arguments),
                Call::CreateArray => report_arrays(),
                Call::AddAllocationNode => report_graphs(),
                Call::BeginCapture => _ = CAPTURES.fetch_add(1, Ordering::Relaxed),
                Call::Begin | Call::End | Call::EndCapture => {}
            }
        }
    }

    fn allocate(self, place: GpuPlace, change: impl FnOnce(&mut GpuBlocks, &mut TraceSink)) {
        static HAS_ALLOCATED: AtomicBool = AtomicBool::new(false);
        if !HAS_ALLOCATED.swap(true, Ordering::Relaxed) {
            // The runtime has registered its own handler by now, so this one runs first.
            real::at_exit(paging::begin_exit);
        }
        if place.memory == GpuMemory::Managed {
            PAGING.start(self.session, true);
        }
        self.change(change);
    }

    /// Records a stream-ordered allocation. The memory is the pool's if one is named, or else on the stream's device.
    fn allocate_in_stream(self, address: u64, size: u64, pool: u64, stream: u64, current_device: u32) {
        let place = cold(|cold| {
            let memory = self.session.memory.get(cold);
            let device = memory.streams.get(&stream).copied().unwrap_or(current_device);
            memory.pools.get(&pool).map_or(GpuPlace { memory: GpuMemory::Device, device }, |&(place, _)| place)
        });
        if let Some(place) = place {
            self.allocate(place, |memory, trace| memory.allocate(place, address, size, None, trace));
        }
    }

    /// # Safety
    /// These are the arguments of a call of this form, which has succeeded.
    unsafe fn copy(self, form: CopyForm, arguments: Arguments) {
        // SAFETY: by the caller.
        let copies = unsafe {
            (0..copies::count(form, arguments)).map(|index| copies::decode(self.session, form, arguments, index))
        };
        // A graph that is built while recording is stopped may be launched afterwards.
        let is_in_graph = form == CopyForm::Node || is_capturing();
        let mut has_traffic = false;
        for copy in copies.take_while(|_| is_in_graph || !mode().is_stopped()) {
            match copy {
                Some(copy) => self.change(|memory, trace| {
                    let Some(note) = copy.note(memory) else { return };
                    has_traffic = true;
                    if form != CopyForm::Node && !mode().is_stopped() {
                        (trace.record)(Annotation::Note(note));
                    }
                }),
                None => report_arrays(),
            }
        }
        // A copy within a device counts nothing, however often it is launched.
        if is_in_graph && has_traffic {
            report_graphs();
        }
    }
}

/// # Safety
/// The pointer is null, or to the result of a call.
unsafe fn succeeded(result: *const u32) -> bool {
    // SAFETY: by the caller.
    unsafe { result.as_ref() == Some(&abi::DRIVER_SUCCESS) }
}

fn place_of(kind: u32, location: Location, current_device: impl FnOnce() -> u32) -> GpuPlace {
    let device = match location.kind {
        abi::ON_DEVICE => Some(location.id),
        abi::ON_PART_OF_DEVICE => Some(location.id.to_ne_bytes()[0].into()),
        _ => None,
    };
    let memory = match (kind, device) {
        (abi::MANAGED_ALLOCATION, _) => GpuMemory::Managed,
        (_, Some(_)) => GpuMemory::Device,
        (_, None) => GpuMemory::Pinned,
    };
    GpuPlace { memory, device: device.unwrap_or_else(current_device) }
}

fn is_capturing() -> bool {
    CAPTURES.load(Ordering::Relaxed) != 0
}

fn report_graphs() {
    GpuProblem::Graphs.report(format_args!("the copies and allocations in CUDA graphs are not counted at each launch"));
}

fn report_arrays() {
    GpuProblem::Arrays.report(format_args!("CUDA arrays, which have no address, are not recorded as blocks"));
}
