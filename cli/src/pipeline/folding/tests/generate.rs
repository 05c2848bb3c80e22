//! Seeded runs of several processes, with every kind of event. Many of the calls make no sense, as a trace's may.

use track_format::event::{Frame, Tick};
use track_format::extra_note::ExtraNote;
use track_format::member::{Effort, Framer, Header, Kind};
use track_format::named_frame::{Language, NamedFrame};
use track_format::note::{Direction, Ending, GpuMemory, HeapKind, Module, Note, Paged, Route};
use track_format::pack::Packer;
use track_format::process::{Origin, ProcessId, ProcessStart};
use track_format::resident::{MappingKind, Reading, Run, encode_runs};
use track_format::scan::{RootKind, ScanNote, Trigger, WordEncoder};

const HEAP: u64 = 0x10_0000;
const MAPPINGS: u64 = 0x90_0000;
const ROOTS: u64 = 0x1000;
const ARENA: u32 = 2;
const MANAGED: u32 = 3;
pub const MARKS: [&str; 3] = ["a", "b", "c"];

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }
}

/// One member, and whether it is the last of its process.
pub struct Written {
    pub process: ProcessId,
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

struct Process {
    header: Header,
    packer: Packer,
    members_left: u64,
    threads: u64,
    bias: u64,
    time_us: u64,
    /// The words of the scan that has begun, and the location of the next.
    scan: Option<(u64, u64)>,
}

impl Process {
    fn introduce(&mut self) {
        let (bias, packer) = (self.bias, &mut self.packer);
        let (path, end) = (b"/no/such/app", bias + 0x1000);
        packer.note(&Note::Module(Module {
            id: 1,
            bias,
            start: bias,
            end,
            path,
            build_id: b"1",
            file_size: 0,
            modified_ns: 0,
        }));
        let (frame, language) = (Frame::numbered(bias).0, Language::Python);
        packer.extra_note(&ExtraNote::NamedFrame(NamedFrame {
            frame,
            language,
            function: b"f",
            file: b"a.py",
            line: 3,
        }));
        packer.note(&Note::HeapCreated { heap: ARENA, kind: HeapKind::Arena, name: b"arena" });
        packer.note(&Note::HeapCreated { heap: MANAGED, kind: HeapKind::Device, name: b"managed" });
        packer.note(&Note::GpuHeap { heap: MANAGED, memory: GpuMemory::Managed });
    }

    fn call(&mut self, random: &mut Random) {
        let frame = |number| if number == 0 { Frame::numbered(self.bias) } else { Frame::new(1, self.bias + number) };
        let frames: Vec<_> = (0..random.below(3)).map(|_| frame(random.below(4))).collect();
        let (packer, thread) = (&mut self.packer, 1 + random.below(self.threads) as u32);
        let (address, size) = (HEAP + 4096 * random.below(48), random.below(3000));
        let (inner, mapping) = (address + 64 * random.below(3), MAPPINGS + 4096 * random.below(16));
        if random.below(4) == 0 {
            packer.thread(thread);
        }
        let call = random.below(40);
        // A packer expects each stack to be used at once.
        let stack = if matches!(call, 0..14 | 26 | 27 | 29 | 31 | 32) { packer.stack(&frames) } else { 0 };
        match call {
            0..14 => packer.alloc(0, address, size, stack),
            14..24 => packer.free(0, address),
            24 | 25 => packer.realloc_begin(address),
            26 | 27 => packer.realloc(address, size, stack),
            28 => packer.realloc_failed(),
            29 => packer.alloc(1, mapping, 4096 * (1 + size % 3), stack),
            30 => packer.note(&Note::FreeRange { heap: 1, address: mapping, size: 4096 }),
            31 | 32 => packer.alloc(ARENA + (size % 2) as u32, inner, 48, stack),
            33 => packer.free(ARENA + (size % 2) as u32, inner),
            34 => packer.note(&Note::Name { heap: ARENA * (size % 2) as u32, address, name: b"named" }),
            35 | 36 => self.tick(random),
            37 => self.scan(random),
            _ => self.rare_note(random, (address, inner), thread),
        }
    }

    fn rare_note(&mut self, random: &mut Random, (address, inner): (u64, u64), thread: u32) {
        let (time_us, time_ns) = (self.time_us, self.time_us * 1000);
        let what = [Paged::Moved(Route::ToDevice), Paged::GpuFault][random.below(2) as usize];
        self.packer.note(&match random.below(24) {
            0 => Note::Mark { label: MARKS[random.below(3) as usize].as_bytes(), time_us },
            1 => Note::FreeAll { heap: ARENA },
            2 => Note::Split { heap: ARENA, address: inner, old_size: 48, new_size: 16 },
            3 => Note::Unallocated { heap: ARENA, begin: address, end: address + 192, cell: 64 },
            4 => Note::Move { heap: ARENA, from: inner, to: address + 256, size: 32 },
            5 => Note::Remapped { address: MAPPINGS, size: 4096 },
            6 => Note::Misuse { what: b"a null handle" },
            7 => Note::Recording { on: random.below(3) != 0, time_us },
            8..11 => Note::Transfer { address, size: 8, direction: Direction::ToHost, time_us },
            11..15 => Note::GpuTime { time_ns },
            15..20 => Note::GpuPaging { what, address, amount: 256, time_ns: time_ns.saturating_sub(5_000_000) },
            _ => Note::Thread { id: thread, tid: 100 + thread, name: b"worker" },
        });
    }

    fn tick(&mut self, random: &mut Random) {
        self.time_us += random.below(40_000);
        let rss_kib = 3000 + random.below(2000);
        if random.below(3) == 0 {
            let runs =
                encode_runs(&[Run::new(HEAP / 1024..HEAP / 1024 + 2000, rss_kib - 3000, MappingKind::Heap, false)]);
            let mut reading = Reading::default();
            (reading.file_kib, reading.encoded_runs) = (1000, &runs);
            self.packer.extra_note(&ExtraNote::Resident(reading));
        } else if rss_kib.is_multiple_of(3) {
            return self.packer.tick(Tick { time_us: self.time_us, ..Tick::default() });
        }
        self.packer.tick(Tick { time_us: self.time_us, rss_kib, file_kib: 1000, recorder_kib: 500 });
    }

    /// Writes the next note of a scan, so that folds fall inside scans.
    fn scan(&mut self, random: &mut Random) {
        let mut note = |note: ScanNote| self.packer.extra_note(&ExtraNote::Scan(note));
        let Some((words, location)) = &mut self.scan else {
            self.time_us += 1;
            note(ScanNote::Begin { trigger: Trigger::Exit, time_us: self.time_us, label: b"scan", cleared: true });
            note(ScanNote::Root { start: ROOTS, end: ROOTS + 64, kind: RootKind::Environ });
            self.scan = Some((0, ROOTS));
            return;
        };
        if *location > HEAP + 4096 * 48 {
            note(ScanNote::End { failure: None, words: *words, pause_us: 5, time_us: self.time_us });
            self.scan = None;
            return;
        }
        let mut buffer = [0; 1024];
        let mut encoder = WordEncoder::new(&mut buffer);
        for _ in 0..24 {
            encoder.push(*location, HEAP + 2048 * random.below(96));
            *location = if *location < ROOTS + 96 { *location + 8 } else { HEAP.max(*location / 2048 * 2048 + 2048) };
            *words += 1;
        }
        note(ScanNote::Words(encoder.take()));
    }

    fn member(&mut self, random: &mut Random) -> Written {
        if self.header.sequence == 1 {
            self.introduce();
        } else if random.below(8) == 0 {
            self.packer = Packer::new(self.packer.table() + 1);
        }
        self.packer.thread(1);
        (0..1 + random.below(400)).for_each(|_| self.call(random));
        self.members_left -= 1;
        // The others are killed.
        if self.members_left == 0 && random.below(4) != 0 {
            self.packer.note(&Note::End { how: Ending::Exit, time_us: self.time_us + 7, peak_rss_kib: 5200 });
        }
        let mut bytes = Vec::new();
        self.packer.finish(|parts| Framer::default().frame(&self.header, parts, Effort::Store, &mut bytes));
        self.header.sequence += 1;
        // A file is folded only if that shrinks it. Readers skip this kind.
        Framer::default().frame(&Header { kind: Kind(99), ..self.header }, &[&[1; 8000]], Effort::Store, &mut bytes);
        Written { process: self.header.process, bytes, is_last: self.members_left == 0 }
    }
}

/// The members of a run, in the order of its file. The first process has so many threads.
pub fn run(random: &mut Random, threads: u64) -> Vec<Written> {
    let (mut members, mut running, mut started) = (Vec::new(), Vec::<Process>::new(), 0);
    let sample_bytes = if random.below(4) == 0 { 1000 } else { 0 };
    while started == 0 || !running.is_empty() {
        if started == 0 || started < 8 && random.below(3) == 0 {
            started += 1;
            let origin =
                if started == 1 { Origin::First } else { [Origin::Fork(8), Origin::Exec][started as usize % 2] };
            let (pid, monotonic_us, command) = (started as u32, started * 90_000, vec![b"app".to_vec()]);
            let start =
                ProcessStart { origin, pid, parent_pid: 1, monotonic_us, command, sample_bytes, ..Default::default() };
            let (header, mut bytes) =
                (Header { kind: Kind::START, run: 7, process: started * 8, sequence: 0, watermark: 0 }, Vec::new());
            Framer::default().frame(&header, &[&start.encode()], Effort::Store, &mut bytes);
            members.push(Written { process: header.process, bytes, is_last: false });
            running.push(Process {
                header: Header { kind: Kind::EVENTS, sequence: 1, ..header },
                packer: Packer::new(0),
                members_left: if started == 1 { 16 } else { 1 + random.below(3) },
                threads: if started == 1 { threads } else { 1 },
                bias: started << 20,
                time_us: 0,
                scan: None,
            });
        }
        let position = random.below(running.len() as u64) as usize;
        members.push(running[position].member(random));
        running.retain(|process| process.members_left != 0);
    }
    members
}
