//! pprof's gzipped protocol buffer, as Go writes heap profiles. Fields have their names from `profile.proto`.

use super::captions::{NO_STACK, function_name, remarks};
use super::pprof_folding::StackFolder;
use crate::model::metrics::{Metric, Metrics};
use crate::profile::{CallTree, FrameId, MeasuredStack, Module, NodeId, Profile, Report, Truncation};
use crate::views::escape::printable;
use crate::views::names;
use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

#[doc(hidden)]
pub use crate::aliases::pprof::*;

/// The sample types of a Go program, in their order. Servers that store profiles expect just these.
const GO_FIGURES: [Metric; 4] =
    [Metric::Allocations, Metric::AllocatedBytes, Metric::LiveAllocations, Metric::LiveBytes];

/// The frame that stands for the stacks which were folded into its caller.
const LIGHTER_CALLS: &str = "(lighter calls)";

/// The figures and the times that a pprof profile is to hold.
pub(crate) struct PprofContents {
    pub figures: Vec<Metric>,
    /// The figure that viewers open on.
    pub shown: Metric,
    /// When the counting began, and for how long it went on.
    pub start: SystemTime,
    pub duration: Duration,
}

impl PprofContents {
    /// The contents that Go serves at `/debug/pprof/heap`.
    pub fn heap(profile: &Profile) -> Self {
        let start = profile.started;
        let duration = Duration::from_micros(profile.duration_us);
        Self { figures: GO_FIGURES.to_vec(), shown: Metric::LiveBytes, start, duration }
    }

    /// The contents that Go serves at `/debug/pprof/allocs`.
    pub fn allocs(profile: &Profile) -> Self {
        Self { shown: Metric::AllocatedBytes, ..Self::heap(profile) }
    }

    /// Go's figures, and then those that only a trace can give.
    pub fn all(profile: &Report, shown: Metric) -> Self {
        let mut figures = GO_FIGURES.to_vec();
        figures.extend([Metric::PeakBytes, Metric::LeakedBytes, Metric::TemporaryAllocations]);
        figures.extend([Metric::LostBytes, Metric::ReachableBytes]);
        figures.retain(|&figure| profile.knows(figure));
        figures.extend((!figures.contains(&shown)).then_some(shown));
        Self { figures, shown, ..Self::heap(profile) }
    }
}

pub(crate) fn write_report(out: &mut dyn Write, profile: &Report, contents: &PprofContents) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::new(3));
    let mut encoder = PprofEncoder::new(&profile.tree);
    encoder.header(profile, contents);
    for site in profile.measured_sites() {
        for stack in &profile.joined_stacks_of(&site) {
            encoder.sample(stack, &contents.figures);
            if encoder.out.0.len() > 1 << 16 {
                gzip.write_all(&std::mem::take(&mut encoder.out.0))?;
            }
        }
    }
    gzip.write_all(&encoder.out.0)?;
    gzip.try_finish()
}

/// The most that a server takes in one profile.
pub(crate) struct PprofLimits {
    pub samples: usize,
    /// The size before compression.
    pub bytes: usize,
}

/// Like [`write_report`], with the lightest stacks folded into their callers until the profile is within the limits.
/// Gives how many stacks that were.
pub(crate) fn write_within(
    out: &mut dyn Write,
    profile: &Report,
    contents: &PprofContents,
    limits: &PprofLimits,
) -> io::Result<usize> {
    let figures = &contents.figures;
    let stacks = profile.measured_sites().flat_map(|site| profile.joined_stacks_of(&site));
    let stacks: Vec<_> = stacks.filter(|stack| figures.iter().any(|&figure| stack.metrics[figure] != 0)).collect();
    let (folder, mut samples) = (StackFolder::new(&profile.tree, &stacks, figures), limits.samples);
    loop {
        let (folded, mut encoder) = (folder.fold_to(samples), PprofEncoder::new(&profile.tree));
        encoder.header(profile, contents);
        for stack in &folded.whole {
            encoder.sample(stack, figures);
        }
        for (&caller, metrics) in &folded.by_caller {
            encoder.sample_at(Some(LocationKey::Folded), caller, metrics, figures);
        }
        let (bytes, written) = (encoder.out.0, folded.whole.len() + folded.by_caller.len());
        if bytes.len() <= limits.bytes || samples <= 1 {
            let mut gzip = GzEncoder::new(out, Compression::new(3));
            gzip.write_all(&bytes).and_then(|()| gzip.try_finish())?;
            return Ok(stacks.len() - folded.whole.len());
        }
        // Names take less than their share off, so a little more is needed than the ratio says.
        samples = written.min(samples) * limits.bytes / bytes.len() * 19 / 20;
    }
}

/// The bytes of a protocol buffer.
#[derive(Default)]
struct ProtoMessage(Vec<u8>);

impl ProtoMessage {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3);
        self.varint(value);
    }

    fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend(bytes);
    }

    fn of_numbers<const N: usize>(fields: [(u64, u64); N]) -> Self {
        let mut message = Self::default();
        for (field, value) in fields {
            message.number(field, value);
        }
        message
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LocationKey<'a> {
    /// The frames of one return address, innermost first.
    Code(&'a [FrameId]),
    /// The end of a stack that has no outermost frame; `None` if it has none at all.
    End(Option<Truncation>),
    /// All that was folded into its caller.
    Folded,
}

/// A profile that is being written. Repeated fields may be mixed, so each table entry is written at its first use.
struct PprofEncoder<'a> {
    tree: &'a CallTree,
    out: ProtoMessage,
    strings: HashMap<String, u64>,
    mappings: HashMap<&'a Module, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<LocationKey<'a>, u64>,
    /// The location of each whole call, or 0.
    of_calls: Vec<u64>,
}

impl<'a> PprofEncoder<'a> {
    fn new(tree: &'a CallTree) -> Self {
        let mut encoder = Self {
            tree,
            out: ProtoMessage::default(),
            strings: HashMap::new(),
            mappings: HashMap::new(),
            functions: HashMap::new(),
            locations: HashMap::new(),
            of_calls: vec![0; tree.calls.len()],
        };
        encoder.string("");
        // The first mapping is taken for the program.
        let mut modules = tree.frames.iter().filter_map(|frame| frame.module.as_deref());
        if let Some(program) = modules.find(|module| !module.name.contains(".so")) {
            encoder.mapping(program);
        }
        encoder
    }

    fn header(&mut self, profile: &Report, contents: &PprofContents) {
        let mut value_type = |field, name: &str, unit| {
            let value_type = ProtoMessage::of_numbers([(1, self.string(name)), (2, self.string(unit))]);
            self.out.bytes(field, &value_type.0);
        };
        for &figure in &contents.figures {
            value_type(1, figure.info().pprof_type, if figure.is_bytes() { "bytes" } else { "count" });
        }
        value_type(11, "space", "bytes");
        let start = contents.start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time_nanos = start.as_nanos() as u64;
        let duration_nanos = contents.duration.as_nanos() as u64;
        let period = profile.sample_bytes.filter(|_| profile.errors.is_estimate()).unwrap_or(1);
        let default_sample_type = self.string(contents.shown.info().pprof_type);
        let numbers = [(9, time_nanos), (10, duration_nanos), (12, period), (14, default_sample_type)];
        self.out.0.extend(ProtoMessage::of_numbers(numbers).0);
        for remark in remarks(profile, &profile.findings) {
            let comment = self.string(&remark);
            self.out.number(13, comment);
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        let new = self.strings.len() as u64;
        *self.strings.entry_ref(text).or_insert_with(|| {
            // pprof prints them to a terminal as they are.
            self.out.bytes(6, printable(text).as_bytes());
            new
        })
    }

    fn mapping(&mut self, module: &'a Module) -> u64 {
        let new = self.mappings.len() as u64 + 1;
        let id = *self.mappings.entry(module).or_insert(new);
        if id == new {
            let filename = self.string(&module.path.to_string_lossy());
            let build_id = self.string(&crate::symbols::hex(&module.build_id));
            // Addresses are those of the file. The flags say that there is nothing left to look up.
            let memory_limit = 1 << 47;
            let flags = [(7, 1), (8, 1), (9, 1), (10, 1)];
            let mut mapping = ProtoMessage::of_numbers([(1, id), (3, memory_limit), (5, filename), (6, build_id)]);
            mapping.0.extend(ProtoMessage::of_numbers(flags).0);
            self.out.bytes(3, &mapping.0);
        }
        id
    }

    fn line(&mut self, function: &str, file: &str, line: u32) -> ProtoMessage {
        let name = self.string(function);
        let filename = self.string(file);
        let new = self.functions.len() as u64 + 1;
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            // With no system name, pprof leaves the name as it is.
            self.out.bytes(5, &ProtoMessage::of_numbers([(1, new), (2, name), (4, filename)]).0);
            new
        });
        ProtoMessage::of_numbers([(1, function_id), (2, line.into())])
    }

    fn location(&mut self, place: LocationKey<'a>) -> u64 {
        let new = self.locations.len() as u64 + 1;
        let id = *self.locations.entry(place).or_insert(new);
        if id != new {
            return id;
        }
        let tree = self.tree;
        let mut location = ProtoMessage::of_numbers([(1, id)]);
        match place {
            LocationKey::End(why) => location.bytes(4, &self.line(why.map_or(NO_STACK, names::truncation), "", 0).0),
            LocationKey::Folded => location.bytes(4, &self.line(LIGHTER_CALLS, "", 0).0),
            LocationKey::Code(frames) => {
                for frame in frames.iter().map(|&frame| tree.frame(frame)) {
                    let file = frame.file.as_deref().unwrap_or_default();
                    location.bytes(4, &self.line(&function_name(frame), file, frame.line.unwrap_or(0)).0);
                }
                if let Some(outermost) = frames.last().map(|&frame| tree.frame(frame)) {
                    location.number(2, outermost.module.as_deref().map_or(0, |module| self.mapping(module)));
                    location.number(3, outermost.offset.unwrap_or(0));
                }
            }
        }
        self.out.bytes(4, &location.0);
        id
    }

    fn sample(&mut self, stack: &MeasuredStack, figures: &[Metric]) {
        let (site, caller) = self.tree.without_plumbing(stack.node);
        self.sample_at((!site.is_empty()).then_some(LocationKey::Code(site)), caller, &stack.metrics, figures);
    }

    /// `node` is the caller of `innermost`.
    fn sample_at(
        &mut self,
        innermost: Option<LocationKey<'a>>,
        mut node: NodeId,
        metrics: &Metrics,
        figures: &[Metric],
    ) {
        if figures.iter().all(|&figure| metrics[figure] == 0) {
            return;
        }
        let tree = self.tree;
        let mut location_ids = ProtoMessage::default();
        if let Some(place) = innermost {
            location_ids.varint(self.location(place));
        }
        while node != CallTree::ROOT {
            let position = tree.call_id(node) as usize;
            let call = &tree.calls[position];
            if self.of_calls[position] == 0 {
                let place = if call.frames.is_empty() {
                    LocationKey::End(call.truncation)
                } else {
                    LocationKey::Code(&call.frames)
                };
                self.of_calls[position] = self.location(place);
            }
            location_ids.varint(self.of_calls[position]);
            node = tree.parent(node);
        }
        if location_ids.0.is_empty() {
            location_ids.varint(self.location(LocationKey::End(None)));
        }
        let mut values = ProtoMessage::default();
        for &figure in figures {
            values.varint(metrics[figure] as u64);
        }
        let mut sample = ProtoMessage::default();
        sample.bytes(1, &location_ids.0);
        sample.bytes(2, &values.0);
        self.out.bytes(2, &sample.0);
    }
}
