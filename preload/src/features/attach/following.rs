//! Following an attached process into the programs that it starts.
//!
//! Two variables are put at the end of the new program's environment: an `LD_PRELOAD`, of which the loader obeys the
//! last, and the invitation. The library's constructor takes both out again. So only a program that is sure to load the
//! library may be given them.

use super::preloadable::{self, FileId};
use crate::base::cold::{Cold, cold};
use crate::base::{environment, loader, real};
use crate::core::lifecycle::{self, invitation};
use crate::core::recorder::{self, Recorder};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

crate::base::sys::seccomp::system_calls![SYS_faccessat];

type List = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
const LIBRARY: &[u8] = b"libtrack.so";

/// What the latest attachment adds to an environment.
struct Variables {
    library: Vec<u8>,
    /// The loader that is known to take the library.
    loader: FileId,
    /// The whole entry, with its name.
    invitation: CString,
}

static VARIABLES: AtomicPtr<Variables> = AtomicPtr::new(null_mut());

/// Prepares the variables for this recorder and for its forked children.
pub(super) fn prepare(recorder: &Recorder, _: &Cold) {
    let library = loader::find(real::own_module().start).map(|module| module.name().to_vec());
    // The loader would split the path at these.
    let library = library.filter(|path| path.starts_with(b"/") && !path.iter().any(|byte| b": $".contains(byte)));
    let value = invitation::encode(recorder.config, &recorder.location);
    let invitation = CString::new([invitation::VARIABLE, b"=", &value].concat()).ok();
    // SAFETY: it only reads the auxiliary vector.
    let loader = loader::find(unsafe { libc::getauxval(libc::AT_BASE) } as usize);
    let variables = match (library, loader.and_then(|loader| preloadable::file_id(loader.name())), invitation) {
        (Some(library), Some(loader), Some(invitation)) => {
            Box::into_raw(Box::new(Variables { library, loader, invitation }))
        }
        _ => null_mut(),
    };
    VARIABLES.store(variables, Ordering::Release);
}

/// Runs `start` with the environment that a new program is to get in place of `list`, or with `None` if it cannot be
/// followed. `program` gives the absolute path of its file, in cold work.
///
/// This may be a vfork child or a signal handler, so all is built on the stack.
///
/// # Safety
/// `list` is an environment that lasts for the call.
pub unsafe fn with_environment<T>(
    list: List,
    program: impl FnOnce() -> Option<Vec<u8>>,
    start: impl FnOnce(Option<List>) -> T,
) -> T {
    let recorder = recorder::current().filter(|_| lifecycle::is_standing_by());
    // SAFETY: null, or a box that is never freed.
    let variables = unsafe { VARIABLES.load(Ordering::Acquire).as_ref() };
    let Some((recorder, variables)) = recorder.zip(variables) else { return start(None) };
    // SAFETY: by the caller.
    let entries = || unsafe { environment::strings(list) };
    let preloaded = entries().filter_map(|entry| entry.to_bytes().strip_prefix(PRELOAD)).last().unwrap_or_default();
    let can_join = |cold: &Cold| {
        let path = program().filter(|_| recorder.location.is_reachable())?;
        accessat(CWD, variables.library.as_slice(), Access::READ_OK, AtFlags::empty()).ok()?;
        recorder.writer.call(cold, |_| preloadable::takes_library(&path, variables.loader))?
    };
    // Such a program has a recording of the user's own.
    let has_library = preloaded.windows(LIBRARY.len()).any(|part| part == LIBRARY);
    if has_library || preloadable::names_sanitizer(preloaded) || cold(can_join).flatten() != Some(true) {
        return start(None);
    }
    let preload = [PRELOAD, &variables.library, b":", preloaded, b"\0"];
    let words = entries().count() + 3 + preload.iter().map(|part| part.len()).sum::<usize>().div_ceil(8);
    let build = |room: &mut [*const c_char]| {
        let (pointers, text) = room.split_at_mut(entries().count() + 3);
        let text = text.as_mut_ptr().cast::<u8>();
        for (at, &byte) in preload.into_iter().flatten().enumerate() {
            // SAFETY: `words` has counted these bytes.
            unsafe { text.add(at).write(byte) };
        }
        let added = [text.cast_const().cast(), variables.invitation.as_ptr()];
        for (place, entry) in pointers.iter_mut().zip(entries().map(CStr::as_ptr).chain(added)) {
            *place = entry;
        }
        pointers.as_ptr()
    };
    match words {
        ..=256 => on_stack::<256, T>(|room| start(Some(build(room)))),
        257..=1024 => on_stack::<1024, T>(|room| start(Some(build(room)))),
        1025..=4096 => on_stack::<4096, T>(|room| start(Some(build(room)))),
        _ => start(None),
    }
}

#[inline(never)]
fn on_stack<const WORDS: usize, T>(work: impl FnOnce(&mut [*const c_char]) -> T) -> T {
    work(&mut [null(); WORDS])
}

/// Takes the variables out of this program's environment, and out of what /proc shows of it. Only for start-up.
pub(super) fn remove_variables() {
    let list = environment::current().cast_mut();
    let is_invitation =
        |entry: &CStr| entry.to_bytes().strip_prefix(invitation::VARIABLE).is_some_and(|rest| rest.starts_with(b"="));
    // SAFETY: the program has one thread. The list is writable, and so are the strings that the kernel has put on the
    // first stack.
    unsafe {
        let count = environment::strings(list).count();
        let entry = |at: usize| CStr::from_ptr(*list.add(at));
        let mut kept = 0;
        for at in 0..count {
            let is_ours = is_invitation(entry(at))
                || at + 1 < count && entry(at).to_bytes().starts_with(PRELOAD) && is_invitation(entry(at + 1));
            if is_ours {
                (*list.add(at)).cast_mut().write_bytes(0, entry(at).count_bytes());
            } else {
                *list.add(kept) = *list.add(at);
                kept += 1;
            }
        }
        for at in kept..count {
            *list.add(at) = null();
        }
    }
}
