//! Follows a borrowed thread through the stub.

use super::stub::{Job, STACK_BYTES, Stub, layout};
use super::tracee::{Registers, Stop, Tracee};
use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::time::{Duration, Instant};
use track_format::attach::{EXCHANGE_BYTES, Reply, take};
use track_format::image::Memory;

const PATIENCE: Duration = Duration::from_secs(30);
const RETURN_PATIENCE: Duration = Duration::from_millis(250);

pub enum Outcome {
    Replied(Reply),
    /// With the loader's words.
    NotLoaded(String),
    NoMemory,
    /// A signal came first, or the loader was busy. Nothing has changed.
    Postponed,
}

/// The thread is at a [`Stop::Trap`] with these registers. It is left so, or at a stop for a signal.
pub fn run(
    tracee: &mut Tracee,
    stub: &Stub,
    original: Registers,
    job: &Job,
    on_reply: &mut dyn FnMut(&Reply),
) -> io::Result<Outcome> {
    stub.enter(tracee, &original)?;
    let (deadline, layout) = (Instant::now() + PATIENCE, layout());
    let (mut stop, mut outcome, mut job_at) = (Stop::Trap, Outcome::Postponed, None);
    loop {
        stop = tracee.advance(stop, deadline)?;
        let at = tracee.registers()?;
        let (place, result) = (stub.place(at.rip), at.rax as i64);
        match (stop, job_at) {
            (Stop::Signal, _) if place < layout.blocked => break,
            (Stop::Syscall, _) if place == layout.unblocked => {
                tracee.halt(true, deadline)?;
                break;
            }
            (Stop::Syscall, None) if place == layout.mapped && result > 0 => {
                let start = *job_at.insert(at.rax + STACK_BYTES);
                tracee.write(start, job.as_bytes())?;
                tracee.write(start + offset_of!(Job, ready) as u64, &[1])?;
            }
            (Stop::Syscall, None) if place == layout.mapped && result == -i64::from(libc::ENOMEM) => {
                outcome = Outcome::NoMemory;
            }
            (Stop::Syscall, Some(start)) if matches!(outcome, Outcome::Postponed) => {
                if let Some(reply) = reply(tracee, start) {
                    on_reply(&reply);
                    outcome = Outcome::Replied(reply);
                } else if place == layout.unmapped {
                    outcome = error(tracee, start).map_or(outcome, Outcome::NotLoaded);
                    job_at = None;
                }
            }
            _ => {}
        }
    }
    // The stub would get there by itself, but this way a signal that has come meanwhile interrupts the program's call.
    tracee.set_registers(&original)?;
    Ok(outcome)
}

fn reply(tracee: &Tracee, job_at: u64) -> Option<Reply> {
    let start = job_at + offset_of!(Job, exchange) as u64;
    tracee.number(start, 8).filter(|&answered| answered != 0)?;
    let mut exchange = vec![0; EXCHANGE_BYTES];
    tracee.read(start, &mut exchange)?;
    take(&exchange)
}

fn error(tracee: &Tracee, job_at: u64) -> Option<String> {
    tracee.number(job_at + offset_of!(Job, locked) as u64, 8).filter(|&locked| locked != 0)?;
    let text = tracee.number(job_at + offset_of!(Job, error) as u64, 8)?;
    let text: Vec<_> = tracee.text(text).take(8192).collect();
    Some(if text.is_empty() { "the library gave no answer".into() } else { String::from_utf8_lossy(&text).into() })
}

/// Lets a halted thread run until it has returned through this word of its stack, and tells whether it is halted there.
///
/// A breakpoint or a single step would kill the process if `tracker` died meanwhile. A detour only passes.
pub fn await_return(tracee: &mut Tracee, stub: &Stub, slot: u64) -> io::Result<bool> {
    let Some(original) = tracee.number(slot, 8) else { return Ok(false) };
    let Some(detour) = stub.detour(tracee, original)? else { return Ok(false) };
    tracee.write(slot, &detour.to_le_bytes())?;
    let (deadline, mut stop) = (Instant::now() + RETURN_PATIENCE, Stop::Trap);
    let has_landed = |tracee: &Tracee| tracee.registers().map(|at| stub.place(at.rip) == layout().landed);
    let stopped = loop {
        stop = match tracee.advance(stop, deadline) {
            Err(error) if error.kind() == ErrorKind::TimedOut => break false,
            stop => stop?,
        };
        if has_landed(tracee)? || Instant::now() >= deadline {
            break true;
        }
    };
    let stop = tracee.halt(stopped, Instant::now() + RETURN_PATIENCE)?;
    if tracee.number(slot, 8) == Some(detour) {
        tracee.write(slot, &original.to_le_bytes())?;
    }
    Ok(stop == Stop::Trap && has_landed(tracee)?)
}
