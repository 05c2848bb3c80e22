//! The frames of CPython, and on request its objects.
//!
//! Nothing runs when a Python function is called. The [`interpreter`] is found among the modules that stacks lead
//! through. From then on a thread that allocates makes a [`walk`] over its own Python frames, gives each a number, and
//! [`merge`]s them into its native stack.

mod code;
mod finalization;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod merge;
mod numbers;
mod objects;
mod ownership;
mod rewriter;
mod walk;

use crate::base::cold::{Cold, cold};
use crate::base::loader::{self, LoadedModule};
use crate::core::recorder::{self, Recorder};
use crate::core::{events, rewriting};
use crate::stack::ON_MODULE;
use interpreter::Interpreter;
use track_format::event::ModuleId;
use track_format::python::PythonDetail;

pub fn register() {
    ON_MODULE.add(meet);
    events::ON_START.add(|recorder| {
        cold(|cold| {
            // Other libraries' constructors may have allocated already.
            recorder.modules.for_each_present(cold, meet);
            // SAFETY: the program has one thread.
            unsafe { wrap_objects(recorder, cold) };
        });
    });
}

/// Starts to record objects if that is asked for, without waiting for a stack that leads through the interpreter.
///
/// # Safety
/// No module is loaded or unloaded meanwhile.
pub unsafe fn wrap_objects(recorder: &Recorder, cold: &Cold) {
    if recorder.config.python == PythonDetail::Objects
        && let Some(interpreter) = loader::all().find_map(|module| Interpreter::in_module(&module, cold))
    {
        objects::wrap(interpreter, cold);
    }
}

fn meet(id: ModuleId, module: &LoadedModule, cold: &Cold) {
    let Some(recorder) = recorder::current().filter(|it| it.config.python != PythonDetail::Off) else { return };
    if rewriter::is_loaded_again(recorder.process, id, module) {
        Interpreter::forget_latest(cold);
    }
    let Some(interpreter) = Interpreter::in_module(module, cold) else { return };
    if recorder.config.python == PythonDetail::Objects {
        objects::wrap(interpreter, cold);
    }
    rewriter::follow(interpreter, recorder.process, id, cold);
    rewriting::REWRITERS.add(rewriter::new);
}
