//! Loads CUPTI and calls it. Nothing that it allocates meanwhile is recorded.

use super::abi::{self, Activity, CounterConfig};
use super::find;
use super::problem::GpuProblem;
use crate::base::cold::cold;
use crate::base::local::{Role, local};
use crate::base::sys::stderr::printable;
use crate::base::{loader, real};
use crate::core::selection;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::ops::Range;
use std::ptr::{NonNull, null, null_mut};

const DRIVER: &CStr = c"libcuda.so.1";

pub type CuptiCallback = unsafe extern "C" fn();
pub type GiveBuffer = unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize);
pub type TakeBuffer = unsafe extern "C" fn(context: u64, stream: u32, buffer: *mut u8, size: usize, used: usize);

#[derive(Clone, Copy)]
pub struct Subscriber(usize);

macro_rules! functions {
    ($($field:ident = $name:literal: fn($($type:ty),*);)*) => {
        /// The functions of a loaded CUPTI.
        pub struct Cupti {
            /// The addresses of the library's code.
            pub code: Range<usize>,
            $($field: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        impl Cupti {
            /// Looks up the functions. The error is the name of a function that the library lacks.
            fn of(library: NonNull<c_void>) -> Result<Self, &'static CStr> {
                let find = |name| NonNull::new(real::lookup(library.as_ptr(), name)).ok_or(name);
                // SAFETY: these are the signatures in CUPTI's headers.
                Ok(unsafe { Self { code: 0..0, $($field: std::mem::transmute_copy(&find($name)?),)* } })
            }
        }
    };
}

functions! {
    subscribe = c"cuptiSubscribe": fn(*mut usize, CuptiCallback, usize);
    enable_callback = c"cuptiEnableCallback": fn(u32, usize, u32, u32);
    result_name = c"cuptiGetResultString": fn(u32, *mut *const c_char);
    timestamp = c"cuptiGetTimestamp": fn(*mut u64);
    device = c"cuptiGetDeviceId": fn(u64, *mut u32);
    register_buffers = c"cuptiActivityRegisterCallbacks": fn(GiveBuffer, TakeBuffer);
    configure_counters = c"cuptiActivityConfigureUnifiedMemoryCounter": fn(*mut CounterConfig, u32);
    enable_activity = c"cuptiActivityEnable": fn(u32);
    flush = c"cuptiActivityFlushAll": fn(u32);
    next_record = c"cuptiActivityGetNextRecord": fn(*mut u8, usize, *mut *const Activity);
    dropped = c"cuptiActivityGetNumDroppedRecords": fn(u64, u32, *mut usize);
}

/// A result of CUPTI's, with its name for it.
#[derive(Clone, Copy)]
pub struct CuptiError {
    pub code: u32,
    name: &'static CStr,
}

impl fmt::Display for CuptiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name.to_str().unwrap_or("error"), self.code)
    }
}

fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    local().acting_as(Role::Recorder, work)
}

impl Cupti {
    pub fn error(&self, code: u32) -> CuptiError {
        let mut name = null();
        // SAFETY: it gives a constant string, or leaves the pointer null.
        unrecorded(|| unsafe {
            (self.result_name)(code, &mut name);
            CuptiError { code, name: if name.is_null() { c"error" } else { CStr::from_ptr(name) } }
        })
    }

    fn call(&self, function: impl FnOnce() -> u32) -> Result<(), CuptiError> {
        match unrecorded(function) {
            abi::SUCCESS => Ok(()),
            code => Err(self.error(code)),
        }
    }

    pub fn enable(&self, subscriber: Subscriber, domain: u32, id: u32) -> Result<(), CuptiError> {
        // SAFETY: the handle is CUPTI's own, and it checks the numbers.
        self.call(|| unsafe { (self.enable_callback)(1, subscriber.0, domain, id) })
    }

    pub fn timestamp(&self) -> u64 {
        let mut now_ns = 0;
        // SAFETY: it writes one word.
        unrecorded(|| unsafe { (self.timestamp)(&mut now_ns) });
        now_ns
    }

    /// Gives a context's device. A context of 0 stands for the thread's current one.
    pub fn device_of(&self, context: u64) -> Option<u32> {
        let mut device = 0;
        // SAFETY: the context is one that the running callback was given.
        self.call(|| unsafe { (self.device)(context, &mut device) }).ok().map(|()| device)
    }

    pub fn count(&self, counters: &mut [CounterConfig], give: GiveBuffer, take: TakeBuffer) -> Result<(), CuptiError> {
        // SAFETY: the functions stay loaded, and the array is this long.
        unsafe {
            self.call(|| (self.register_buffers)(give, take))?;
            self.call(|| (self.configure_counters)(counters.as_mut_ptr(), counters.len() as u32))?;
            self.call(|| (self.enable_activity)(abi::COUNTER_ACTIVITY))
        }
    }

    /// Asks for pending records. Call it only outside callbacks, or in one for a call of the driver.
    pub fn flush(&self, how: u32) -> Result<(), CuptiError> {
        // SAFETY: it takes no pointers.
        self.call(|| unsafe { (self.flush)(how) })
    }

    /// Moves `record` on from null to the first, and so on; false after the last.
    ///
    /// # Safety
    /// CUPTI has just handed back this buffer, and `record` is null or from the previous call.
    pub unsafe fn advance(
        &self,
        buffer: *mut u8,
        used: usize,
        record: &mut *const Activity,
    ) -> Result<bool, CuptiError> {
        // SAFETY: by the caller.
        match unrecorded(|| unsafe { (self.next_record)(buffer, used, record) }) {
            abi::SUCCESS => Ok(true),
            abi::NO_MORE_RECORDS => Ok(false),
            code => Err(self.error(code)),
        }
    }

    /// Tells how many records were dropped since the last call.
    pub fn take_dropped(&self) -> u64 {
        let mut count = 0;
        // SAFETY: it writes one word.
        unrecorded(|| unsafe { (self.dropped)(0, 0, &mut count) });
        count as u64
    }
}

/// Calls `dlopen`, leaving no error for the program to find. The error is shown to `failed` instead.
fn open(name: &CStr, flags: c_int, failed: impl FnOnce(&CStr)) -> Option<NonNull<c_void>> {
    // SAFETY: the message lasts until the next call of `dlerror`, which frees it.
    unrecorded(|| unsafe {
        let library = NonNull::new(libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags));
        if let Some(message) = NonNull::new(if library.is_none() { libc::dlerror() } else { null_mut() }) {
            failed(CStr::from_ptr(message.as_ptr()));
            libc::dlerror();
        }
        library
    })
}

/// Does not load it: asked only for what is loaded, the loader still searches, and complains only if it finds no file.
pub fn driver_exists() -> bool {
    let mut exists = true;
    real::exercise_free();
    open(DRIVER, libc::RTLD_NOLOAD, |_| exists = false);
    exists
}

pub fn driver_code() -> Option<Range<usize>> {
    let address = real::lookup(open(DRIVER, libc::RTLD_NOLOAD, |_| ())?.as_ptr(), c"cuInit") as usize;
    cold(|_| loader::find(address).map(|module| module.range))?
}

/// Subscribes to the first CUPTI that works, or else reports why none did.
pub fn subscribe(given: Option<&[u8]>, callback: CuptiCallback) -> Option<(Cupti, Subscriber)> {
    // Two copies would compete for the driver, so one that the program has loaded is the only choice.
    let is_loaded = |name: &&CStr| given.is_none() && open(name, libc::RTLD_NOLOAD, |_| ()).is_some();
    let loaded = find::NAMES.into_iter().find(is_loaded);
    // These are leaked, since only cold work may free.
    let paths = cold(|_| &*loaded.map_or_else(|| find::candidates(given), |name| vec![name.into()]).leak())?;
    let mut first_failure = None;
    let mut failed = |path: &CStr, why: fmt::Arguments| {
        let describe = |_: &_| &*format!("{}: {why}", printable(path.to_bytes())).leak();
        first_failure = first_failure.or_else(|| cold(describe));
    };
    for path in paths {
        let unloadable = |message: &CStr| {
            if path.to_bytes().contains(&b'/') {
                let message = message.to_bytes().strip_prefix(path.to_bytes()).and_then(|it| it.strip_prefix(b": "));
                let message = message.and_then(|it| str::from_utf8(it).ok()).unwrap_or("a library is missing");
                failed(path, format_args!("CUPTI cannot be loaded: {message}"));
            }
        };
        let Some(library) = open(path, libc::RTLD_LOCAL, unloadable) else { continue };
        let mut cupti = match Cupti::of(library) {
            Ok(cupti) => cupti,
            Err(name) => {
                failed(path, format_args!("it is not CUPTI: it lacks {name:?}"));
                continue;
            }
        };
        // What CUPTI allocates would not be there without the recorder.
        cupti.code = cold(|cold| selection::ignore_module(cold, cupti.subscribe as usize)).unwrap_or_default();
        let mut handle = 0;
        // SAFETY: it writes one word, and the callback stays loaded.
        match cupti.call(|| unsafe { (cupti.subscribe)(&mut handle, callback, 0) }) {
            Ok(()) => return Some((cupti, Subscriber(handle))),
            Err(error) if error.code == abi::OTHER_SUBSCRIBER => {
                let reason = "CUPTI has another subscriber, such as Nsight, cuda-gdb or the program's own profiler";
                GpuProblem::NotRecording.report(format_args!("{reason}"));
                return None;
            }
            Err(error) if !driver_exists() => failed(path, format_args!("CUPTI finds no NVIDIA driver: {error}")),
            Err(error) if error.code == abi::NOT_INITIALIZED => {
                failed(path, format_args!("CUPTI does not start, as when it is newer than the driver: {error}"));
            }
            Err(error) => failed(path, format_args!("CUPTI does not start: {error}")),
        }
    }
    let reason = first_failure.unwrap_or(match given {
        Some(_) => "the folder in TRACK_CUPTI has no libcupti.so.13 or libcupti.so.12",
        None => {
            "no CUPTI was found; install the CUDA toolkit or nvidia-cuda-cupti from PyPI, or give its path in \
             --cupti or TRACK_CUPTI"
        }
    });
    GpuProblem::NotRecording.report(format_args!("{reason}"));
    None
}
