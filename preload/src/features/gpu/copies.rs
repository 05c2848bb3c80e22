//! Reduces the driver's many forms of copy to one, and finds its direction.

use super::abi::{self, Arguments, BatchedCopy, Copy2d, Copy3d, CopyForm, Operand, PeerContexts};
use super::memory::{GpuBlocks, GpuPlace};
use super::session::Session;
use crate::base::sys::memory::is_readable;
use track_format::note::{GpuMemory, GpuSpan, Note, Route};

/// The location of one end of a copy, as far as the call says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Host,
    Device(Option<u32>),
    /// The call does not say, so the address must tell.
    Either,
}

#[derive(Clone, Copy)]
struct CopyEnd {
    side: Side,
    /// The bytes that the copy covers. The address is 0 in an array.
    span: GpuSpan,
}

#[derive(Clone, Copy)]
pub struct GpuTransfer {
    from: CopyEnd,
    to: CopyEnd,
    bytes: u64,
}

const DEVICE: Side = Side::Device(None);

fn linear(to: (Side, u64), from: (Side, u64), bytes: u64) -> GpuTransfer {
    let [to, from] = [to, from].map(|(side, address)| CopyEnd { side, span: GpuSpan { address, size: bytes } });
    GpuTransfer { from, to, bytes }
}

/// The rows and layers that a copy takes a box from, or puts it in.
struct Grid {
    side: Side,
    address: u64,
    origin: [u64; 3],
    pitch: u64,
    height: u64,
}

impl Grid {
    fn new(kind: u32, [host, device]: [u64; 2], origin: [u64; 3], pitch: u64, height: u64) -> Self {
        let (side, address) = match kind {
            abi::HOST_MEMORY => (Side::Host, host),
            abi::DEVICE_MEMORY => (DEVICE, device),
            abi::ARRAY_MEMORY => (DEVICE, 0),
            _ => (Side::Either, device),
        };
        Self { side, address, origin, pitch, height }
    }

    /// Gives the end of a copy of this extent. A pitch or a height of 0 stands for that of the box.
    fn end(&self, [width, height, depth]: [u64; 3]) -> CopyEnd {
        let offset = |[x, y, z]: [u64; 3]| {
            let rows = z.wrapping_mul(self.height.max(height)).wrapping_add(y);
            rows.wrapping_mul(self.pitch.max(width)).wrapping_add(x)
        };
        let address = if self.address == 0 { 0 } else { self.address.wrapping_add(offset(self.origin)) };
        let size = offset([width, height.saturating_sub(1), depth.saturating_sub(1)]);
        CopyEnd { side: self.side, span: GpuSpan { address, size } }
    }
}

fn boxed(from: &Grid, to: &Grid, extent: [u64; 3]) -> GpuTransfer {
    GpuTransfer { from: from.end(extent), to: to.end(extent), bytes: extent.into_iter().fold(1, u64::wrapping_mul) }
}

fn flat(it: &Copy2d) -> GpuTransfer {
    let from = Grid::new(it.from_kind, [it.from_host, it.from_device], [it.from_x, it.from_y, 0], it.from_pitch, 0);
    let to = Grid::new(it.to_kind, [it.to_host, it.to_device], [it.to_x, it.to_y, 0], it.to_pitch, 0);
    boxed(&from, &to, [it.width, it.height, 1])
}

fn deep(it: &Copy3d) -> GpuTransfer {
    let (from_origin, to_origin) = ([it.from_x, it.from_y, it.from_z], [it.to_x, it.to_y, it.to_z]);
    let from = Grid::new(it.from_kind, [it.from_host, it.from_device], from_origin, it.from_pitch, it.from_height);
    let to = Grid::new(it.to_kind, [it.to_host, it.to_device], to_origin, it.to_pitch, it.to_height);
    boxed(&from, &to, [it.width, it.height, it.depth])
}

/// Decodes a copy of a batch. The result is `None` with an array, since the extent then counts elements of unknown
/// size.
fn batched(it: &BatchedCopy) -> Option<GpuTransfer> {
    let grid = |Operand { kind, address, pitch, height, .. }| {
        (kind == abi::POINTER_OPERAND).then_some(Grid { side: Side::Either, address, origin: [0; 3], pitch, height })
    };
    Some(boxed(&grid(it.from)?, &grid(it.to)?, [it.width, it.height, it.depth]))
}

/// Tells how many copies the call made.
///
/// # Safety
/// These are the arguments of a call of this form.
pub unsafe fn count(form: CopyForm, arguments: Arguments) -> usize {
    // SAFETY: by the caller.
    unsafe {
        match form {
            CopyForm::Batch => arguments.get(3),
            CopyForm::DeepBatch => arguments.get(0),
            _ => 1,
        }
    }
}

/// # Safety
/// These are the arguments of a call of this form that has succeeded, and `index` is below their [`count`].
pub unsafe fn decode(session: &Session, form: CopyForm, arguments: Arguments, index: usize) -> Option<GpuTransfer> {
    let device_of = |context| Side::Device(session.cupti.device_of(context));
    // SAFETY: by the caller.
    unsafe {
        let word = |position| arguments.get::<u64>(position);
        let item = |position| arguments.item::<u64>(position, index);
        Some(match form {
            CopyForm::ToDevice => linear((DEVICE, word(0)), (Side::Host, word(1)), word(2)),
            CopyForm::ToHost => linear((Side::Host, word(0)), (DEVICE, word(1)), word(2)),
            CopyForm::OnDevice => linear((DEVICE, word(0)), (DEVICE, word(1)), word(2)),
            CopyForm::ToArray => linear((DEVICE, 0), (Side::Host, word(2)), word(3)),
            CopyForm::FromArray => linear((Side::Host, word(0)), (DEVICE, 0), word(3)),
            CopyForm::Unified => linear((Side::Either, word(0)), (Side::Either, word(1)), word(2)),
            CopyForm::Peer => linear((device_of(word(1)), word(0)), (device_of(word(3)), word(2)), word(4)),
            CopyForm::Batch => linear((Side::Either, item(0)), (Side::Either, item(1)), item(2)),
            CopyForm::Flat => flat(&arguments.item(0, 0)),
            CopyForm::Deep => deep(&arguments.item(0, 0)),
            CopyForm::Node => deep(&arguments.item(4, 0)),
            CopyForm::DeepPeer => {
                let (mut copy, contexts) = (deep(&arguments.item(0, 0)), arguments.item::<PeerContexts>(0, 0));
                for (end, context) in [(&mut copy.from, contexts.from), (&mut copy.to, contexts.to)] {
                    if end.side == DEVICE && context != 0 {
                        end.side = device_of(context);
                    }
                }
                copy
            }
            CopyForm::DeepBatch => batched(&arguments.item(1, index))?,
            CopyForm::DeepBatchOfOne => batched(&arguments.item(0, 0))?,
        })
    }
}

impl CopyEnd {
    fn resolve(self, memory: &GpuBlocks) -> Self {
        let found = memory.locate(self.span.address);
        let side = match (found.map(|(home, _)| home.place), self.side) {
            (Some(GpuPlace { memory: GpuMemory::Device, device }), _) => Side::Device(Some(device)),
            (Some(GpuPlace { memory: GpuMemory::Pinned, .. }), _) => Side::Host,
            (Some(_), Side::Either) => DEVICE,
            // Device memory that is no block, such as a module's variable, is at addresses that the host cannot read.
            (None, Side::Either) if is_readable(self.span.address as usize & !7) => Side::Host,
            (None, Side::Either) => DEVICE,
            (_, side) => side,
        };
        Self { side, span: GpuSpan { address: found.map_or(self.span.address, |(_, it)| it), ..self.span } }
    }
}

impl GpuTransfer {
    /// Gives the copy's note, or `None` if nothing left the host or its device.
    pub fn note(self, memory: &GpuBlocks) -> Option<Note<'static>> {
        let (from, to) = (self.from.resolve(memory), self.to.resolve(memory));
        let route = match (from.side, to.side) {
            (Side::Host, Side::Device(_)) => Route::ToDevice,
            (Side::Device(_), Side::Host) => Route::ToHost,
            (Side::Device(Some(one)), Side::Device(Some(other))) if one != other => Route::ToPeer,
            _ => return None,
        };
        (self.bytes != 0).then_some(Note::GpuCopy { route, from: from.span, to: to.span, bytes: self.bytes })
    }
}
