//! Has a borrowed thread run the stub, and follows it from one system call to the next.

use super::stub::Stub;
use super::tracee::{Stop, Tracee};
use crate::process::attach::arch::{STUB_STACK_BYTES, StubArguments, ThreadRegisters, WORD_BYTES, stub_offsets};
use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::time::{Duration, Instant};
use track_format::attach::{EXCHANGE_BYTES, Reply, take};
use track_format::image::Memory;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETURN_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_ERROR_BYTES: usize = 8192;

/// How an attempt to call the library ended.
pub enum CallOutcome {
    Replied(Reply),
    /// The loader failed, with this message.
    NotLoaded(String),
    NoMemory,
    /// A signal came first, or the loader was busy. Nothing has changed.
    Postponed,
}

/// Runs the stub in a thread that is at a [`Stop::Trap`] with the registers `original`. The thread is left so, or at a
/// stop for a signal. `on_reply` runs while the library waits for it.
pub fn run(
    tracee: &mut Tracee,
    stub: &Stub,
    original: ThreadRegisters,
    arguments: &StubArguments,
    on_reply: &mut dyn FnMut(&Reply),
) -> io::Result<CallOutcome> {
    stub.enter(tracee, &original)?;
    let deadline = Instant::now() + CALL_TIMEOUT;
    let offsets = stub_offsets();
    let mut stop = Stop::Trap;
    let mut outcome = CallOutcome::Postponed;
    let mut arguments_address = None;
    loop {
        stop = tracee.advance(stop, deadline)?;
        let registers = tracee.registers()?;
        let offset = stub.offset_of(&registers);
        let result = registers.syscall_result();
        match (stop, arguments_address) {
            (Stop::Signal, _) if offset < offsets.blocked => break,
            (Stop::Syscall, _) if offset == offsets.unblocked => {
                tracee.halt(true, deadline)?;
                break;
            }
            (Stop::Syscall, None) if offset == offsets.mapped && result > 0 => {
                let address = result as u64 + STUB_STACK_BYTES;
                arguments_address = Some(address);
                tracee.write(address, arguments.as_bytes())?;
                tracee.write(address + offset_of!(StubArguments, ready) as u64, &[1])?;
            }
            (Stop::Syscall, None) if offset == offsets.mapped && result == -i64::from(libc::ENOMEM) => {
                outcome = CallOutcome::NoMemory;
            }
            (Stop::Syscall, Some(address)) if matches!(outcome, CallOutcome::Postponed) => {
                if let Some(reply) = read_reply(tracee, address) {
                    on_reply(&reply);
                    outcome = CallOutcome::Replied(reply);
                } else if offset == offsets.unmapped {
                    if let Some(message) = read_error(tracee, address) {
                        outcome = CallOutcome::NotLoaded(message);
                    }
                    arguments_address = None;
                }
            }
            _ => {}
        }
    }
    // The stub would get there by itself, but this way a signal that has come meanwhile interrupts the program's call.
    tracee.set_registers(&original)?;
    Ok(outcome)
}

/// The library's reply, once it has written one. The first word of the exchange is 0 until then.
fn read_reply(tracee: &Tracee, arguments_address: u64) -> Option<Reply> {
    let address = arguments_address + offset_of!(StubArguments, exchange) as u64;
    if tracee.number(address, size_of::<u64>())? == 0 {
        return None;
    }
    let mut exchange = vec![0; EXCHANGE_BYTES];
    tracee.read(address, &mut exchange)?;
    take(&exchange)
}

/// Why there is no reply, unless the reason is that the stub never got the loader's locks.
fn read_error(tracee: &Tracee, arguments_address: u64) -> Option<String> {
    let field = |offset: usize| tracee.number(arguments_address + offset as u64, size_of::<u64>());
    if field(offset_of!(StubArguments, locked))? == 0 {
        return None;
    }
    let text: Vec<_> = tracee.text(field(offset_of!(StubArguments, error))?).take(MAX_ERROR_BYTES).collect();
    Some(if text.is_empty() { "the library gave no answer".into() } else { String::from_utf8_lossy(&text).into() })
}

/// Lets a stopped thread run until it has returned through the stack word at `slot`, and tells whether it is now
/// stopped there.
///
/// A breakpoint or a single step would kill the process if `tracker` died meanwhile. A detour does no harm.
pub fn await_return(tracee: &mut Tracee, stub: &Stub, slot: u64) -> io::Result<bool> {
    let Some(original) = tracee.number(slot, WORD_BYTES) else { return Ok(false) };
    let Some(detour) = stub.detour(tracee, original)? else { return Ok(false) };
    tracee.write(slot, &detour.to_ne_bytes())?;
    let deadline = Instant::now() + RETURN_TIMEOUT;
    let mut stop = Stop::Trap;
    let has_landed = |tracee: &Tracee| io::Result::Ok(stub.offset_of(&tracee.registers()?) == stub_offsets().landed);
    let is_stopped = loop {
        stop = match tracee.advance(stop, deadline) {
            Err(error) if error.kind() == ErrorKind::TimedOut => break false,
            stop => stop?,
        };
        if has_landed(tracee)? || Instant::now() >= deadline {
            break true;
        }
    };
    let stop = tracee.halt(is_stopped, Instant::now() + RETURN_TIMEOUT)?;
    if tracee.number(slot, WORD_BYTES) == Some(detour) {
        tracee.write(slot, &original.to_ne_bytes())?;
    }
    Ok(stop == Stop::Trap && has_landed(tracee)?)
}
