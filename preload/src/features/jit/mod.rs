//! Names for the frames of generated code, under `TRACK_JIT=1`.
//!
//! A runtime reuses its code's addresses, so each frame is named as its block is allocated, and recorded as a number
//! that stands for that name. Names come from the files in which a runtime lists its code, or from a JVM's own tables.

mod code_list;
mod code_map;
mod frame_cache;
mod hotspot;
mod litter;
mod names;
mod proc_memory;
mod rewriter;
mod v8;

use crate::core::events;
use crate::core::recorder::with_recorder;
use crate::core::rewriting::REWRITERS;
use crate::stack::ON_MODULE;
use litter::Litter;
use names::Names;
use rewriter::Rewriter;

pub fn register() {
    events::ON_START.add(|recorder| {
        if !recorder.config.jit {
            return;
        }
        let is_v8 = v8::is_loaded();
        with_recorder(|recorder, cold| Names::begin(recorder, is_v8.then(Litter::expected).flatten(), cold));
        events::ON_FORK.add(|recorder, cold| Names::begin(recorder, None, cold));
        events::ON_END.add(|| _ = with_recorder(|_, cold| Names::current().map(|names| names.finish(cold))));
        ON_MODULE.add(hotspot::notice_module);
        with_recorder(|recorder, cold| recorder.modules.for_each_present(cold, hotspot::notice_module));
        REWRITERS.add(|_, config| Box::new(Rewriter::new(config.depth)));
    });
}
