//! The blocks that held an address, for a terminal and for programs.

use super::document::styles::{FAINT, STRONG};
use super::document::terminal::{stack_lines, write_warning};
use super::escape::printable;
use super::holders;
use super::json::{FrameEntry, SCHEMA, stack_frame_entry};
use super::scan_json::{StateEntry, state_entry};
use crate::analyses::find::{Found, FoundBlock, FoundThread};
use crate::model::units;
use crate::profile::{BlockState, Ended, Truncation, Warning};
use crate::replay::{Began, Ending};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// What a scan says of each of the blocks. It may be shorter than their list.
type States = [Option<BlockState>];

pub fn write_text(out: &mut dyn Write, found: &Found) -> io::Result<()> {
    write_text_with(out, found, &[])
}

pub(crate) fn write_text_with(out: &mut dyn Write, found: &Found, states: &States) -> io::Result<()> {
    let count = found.blocks.len() + found.left_out;
    let who = if count == 0 { "No recorded block".to_owned() } else { units::counted(count as i64, "block") };
    let when = found.at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
    write!(out, "{who} held {STRONG}{:#x}{STRONG:#}{}", found.address, printable(&when))?;
    if found.left_out != 0 {
        write!(out, "; these are the last {}, and --last 0 lists all", found.blocks.len())?;
    }
    let gaps = match found.sample_bytes {
        Some(bytes) => {
            Some(format!("malloc was sampled every {}, so most blocks are not seen", units::bytes(bytes as i64)))
        }
        None => found.partial.then(|| "not all allocations were recorded".to_owned()),
    };
    let remarks = Vec::from_iter(found.running.then(|| "still running".to_owned()).into_iter().chain(gaps)).join("; ");
    writeln!(out, "{}", if remarks.is_empty() { remarks } else { format!(" ({remarks})") })?;
    for (position, block) in found.blocks.iter().enumerate() {
        write_block(out, found, block)?;
        if let Some(Some(state)) = states.get(position) {
            writeln!(out, "  at the last scan, {}", printable(&state_text(state)))?;
        }
    }
    if !found.warnings.is_empty() {
        writeln!(out)?;
    }
    for warning in &found.warnings {
        write_warning(out, &warning.message)?;
    }
    Ok(())
}

fn state_text(state: &BlockState) -> String {
    match state {
        BlockState::Reachable { path, retained_bytes } => {
            format!("retaining {}, held by {}", units::bytes(*retained_bytes), holders::holders(path))
        }
        BlockState::Lost { owner, .. } if owner.is_empty() => "lost: nothing points to it".to_owned(),
        BlockState::Lost { owner, in_cycle } => {
            let kinds = owner.iter().map(|kind| holders::kind(kind, true)).collect::<Vec<_>>().join(" and ");
            format!("lost {} {kinds}", if *in_cycle { "in a cycle of" } else { "with its owner:" })
        }
        BlockState::Unknown => "no known root led to it, but the scan cannot tell what is lost".to_owned(),
    }
}

fn write_block(out: &mut dyn Write, found: &Found, block: &FoundBlock) -> io::Result<()> {
    let holder = &block.holder;
    let name = holder.name.as_ref().map(|name| format!("{}: ", printable(name))).unwrap_or_default();
    let size = units::counted(holder.size as i64, "byte");
    let offset = found.address - holder.start;
    write!(out, "\n{STRONG}{name}{size} at {:#x}{STRONG:#} in {}", holder.start, printable(&holder.heap))?;
    if found.several_processes {
        write!(out, " of {}", printable(&block.process))?;
    }
    if offset != 0 {
        write!(out, ", offset {}", units::count(offset as i64))?;
    }
    writeln!(out, "\n  allocated at {} by {}", units::duration(holder.allocated_us), printable(&block.thread.label))?;
    for (depth, line) in stack_lines(&found.tree, block.node, usize::MAX).iter().enumerate() {
        writeln!(out, "    {FAINT}{}{FAINT:#}{line}", if depth == 0 { "" } else { "< " })?;
    }
    let arrival = match holder.began {
        Began::Allocated => None,
        Began::Moved => Some("moved here"),
        Began::Cut => Some("cut to this size"),
        Began::Restored => Some("kept by a failed realloc"),
    };
    if let Some(arrival) = arrival {
        writeln!(out, "  {arrival} at {}", units::duration(holder.from_us))?;
    }
    let ending = match holder.ended {
        Ending::Freed => "freed",
        Ending::Reallocated => "passed to realloc",
        Ending::Cleared => "freed with its whole heap",
        Ending::Overwritten => "replaced by another block",
        Ending::Moved => "moved away",
        Ending::Cut => "cut",
        Ending::Live if block.process_ended == Ended::Running => "still live",
        Ending::Live => "never freed; its process ended",
    };
    let by = block.ending_thread.as_ref().map(|thread| format!(" by {}", printable(&thread.label)));
    writeln!(out, "  {ending} at {}{}", units::duration(holder.until_us), by.unwrap_or_default())
}

#[derive(Serialize)]
struct FoundEntry<'a> {
    schema: u32,
    complete: bool,
    running: bool,
    sample_bytes: Option<u64>,
    warnings: &'a [Warning],
    address: String,
    at: Option<String>,
    #[serde(serialize_with = "block_entries")]
    blocks: (&'a Found, &'a States),
    earlier_blocks: usize,
}

#[derive(Serialize)]
struct BlockEntry<'a> {
    pid: u32,
    heap: &'a str,
    start: String,
    size: u64,
    offset: u64,
    name: Option<&'a str>,
    thread: ThreadEntry<'a>,
    allocated_ms: u64,
    began: Began,
    from_ms: u64,
    ended: Ending,
    until_ms: Option<u64>,
    ending_thread: Option<ThreadEntry<'a>>,
    scan: Option<StateEntry<'a>>,
    truncated: Option<Truncation>,
    frames: Vec<FrameEntry<'a>>,
}

#[derive(Serialize)]
struct ThreadEntry<'a> {
    tid: Option<u32>,
    name: Option<&'a str>,
}

fn thread_entry(thread: &FoundThread) -> ThreadEntry<'_> {
    ThreadEntry { tid: thread.tid, name: thread.name.as_deref() }
}

fn block_entries<S: Serializer>(&(found, states): &(&Found, &States), serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(found.blocks.iter().enumerate().map(|(position, block @ FoundBlock { holder, .. })| {
        BlockEntry {
            pid: block.pid,
            heap: &holder.heap,
            start: format!("{:#x}", holder.start),
            size: holder.size,
            offset: found.address - holder.start,
            name: holder.name.as_deref(),
            thread: thread_entry(&block.thread),
            allocated_ms: holder.allocated_us / 1000,
            began: holder.began,
            from_ms: holder.from_us / 1000,
            ended: holder.ended,
            until_ms: (holder.ended != Ending::Live).then_some(holder.until_us / 1000),
            ending_thread: block.ending_thread.as_ref().map(thread_entry),
            scan: states.get(position).and_then(Option::as_ref).map(state_entry),
            truncated: found.tree.truncation(block.node),
            frames: found.tree.frames_with_guesses(block.node).map(stack_frame_entry).collect(),
        }
    }))
}

pub fn write_json(out: &mut dyn Write, found: &Found) -> io::Result<()> {
    write_json_with(out, found, &[])
}

pub(crate) fn write_json_with(out: &mut dyn Write, found: &Found, states: &States) -> io::Result<()> {
    let answer = FoundEntry {
        schema: SCHEMA,
        complete: found.complete,
        running: found.running,
        sample_bytes: found.sample_bytes,
        warnings: &found.warnings,
        address: format!("{:#x}", found.address),
        at: found.at.as_ref().map(ToString::to_string),
        blocks: (found, states),
        earlier_blocks: found.left_out,
    };
    serde_json::to_writer(&mut *out, &answer)?;
    writeln!(out)
}
