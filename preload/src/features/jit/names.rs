//! Giving numbers and names to the generated code that stacks have, and putting those in the trace.

use super::code_list::{Entry, Format, Reader, Watch};
use super::code_map::CodeMap;
use super::frame_cache::{FrameCache, Key, Numbers};
use super::hotspot::{HotSpot, JavaCode};
use super::litter::Litter;
use super::proc_memory::ProcMemory;
use super::v8;
use crate::base::cold::{Cold, ColdCell, cold};
use crate::base::sys::descriptors::read_file;
use crate::core::log::RecordLog;
use crate::core::recorder::Recorder;
use crate::output::Writer;
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use track_format::extra_note::ExtraNote;
use track_format::image::Memory;
use track_format::named_frame::NamedFrame;

/// The most entries in each table of addresses.
const MOST_ADDRESSES: usize = 1 << 17;
/// A new isolate of V8 adds more than this to the perf map at once.
const NEW_ISOLATE_BYTES: u64 = 32 << 10;

/// The names of one recorded process's generated code.
pub struct Names {
    recorder: &'static Recorder,
    perf_map: Watch,
    jitdump: Watch,
    cache: FrameCache,
    /// The [`Key::version`] of all listed code. It changes when any that a stack has had is replaced.
    version: AtomicU64,
    tables: ColdCell<Tables>,
}

struct Tables {
    perf_map: Reader,
    jitdump: Reader,
    code: CodeMap,
    /// The addresses that a stack had before any list did. They are in the trace as they are, and can be named once.
    early: BTreeMap<u64, Early>,
    java: BTreeMap<Key, Numbers>,
    next_number: u32,
    litter: Option<Litter>,
}

enum Early {
    /// It may yet be named. These were the last bytes of its call.
    Waiting(Option<u64>),
    /// A list has named it, or has had several names for it. If it has none again, it is other code.
    Settled,
}

static LATEST: AtomicPtr<Names> = AtomicPtr::new(null_mut());

fn call_bytes(memory: &ProcMemory, address: u64) -> Option<u64> {
    memory.number(address - 7, 8)
}

/// Numbers frames, and tells the trace their names. When the numbers are used up, there are no more names.
fn announce<'a>(next: &mut u32, names: impl ExactSizeIterator<Item = NamedFrame<'a>>, log: &mut RecordLog) -> Numbers {
    let numbers = Numbers { first: *next, count: names.len() as u32 };
    let Some(end) = next.checked_add(numbers.count) else { return Numbers::default() };
    *next = end;
    for (frame, name) in numbers.frames().zip(names) {
        log.extra_note(&ExtraNote::NamedFrame(NamedFrame { frame: frame.0, ..name }));
    }
    numbers
}

impl Names {
    pub fn begin(recorder: &'static Recorder, litter: Option<Litter>, cold: &Cold) {
        let (perf_map, mut reader) = (Watch::new(), Reader::new(Format::PerfMap));
        perf_map.set_path(format!("/tmp/perf-{}.map", recorder.pid).as_bytes());
        // What is there now is from an earlier process or program with this pid.
        if perf_map.has_changed() {
            recorder.writer.call(cold, |_| reader.skip_contents(&perf_map));
        }
        let tables = ColdCell::new(Tables {
            perf_map: reader,
            jitdump: Reader::new(Format::Jitdump),
            code: CodeMap::default(),
            early: BTreeMap::new(),
            java: BTreeMap::new(),
            next_number: 0,
            litter,
        });
        let (jitdump, cache, version) = (Watch::new(), FrameCache::new(), AtomicU64::new(0));
        LATEST.store(
            Box::leak(Box::new(Self { recorder, perf_map, jitdump, cache, version, tables })),
            Ordering::Release,
        );
    }

    pub fn current() -> Option<&'static Self> {
        // SAFETY: null, or leaked by `begin`. A forked child inherits that small block.
        unsafe { LATEST.load(Ordering::Acquire).as_ref() }.filter(|names| names.recorder.is_current())
    }

    /// Reads what the lists have gained, and gives the version of listed code. A runtime lists code before it runs it,
    /// so after this the calling thread's frames have their present names.
    pub fn catch_up(&self) -> u64 {
        if self.perf_map.has_changed() || self.jitdump.has_changed() {
            cold(|cold| self.read_lists(&mut self.tables.get(cold), false, cold));
        }
        self.version.load(Ordering::Relaxed)
    }

    /// Reads the lists a last time, and removes the litter.
    pub fn finish(&self, cold: &Cold) {
        let tables = &mut *self.tables.get(cold);
        if !tables.early.is_empty() {
            self.find_jitdump(cold);
        }
        if !tables.early.is_empty() || tables.litter.is_some() {
            self.read_lists(tables, true, cold);
        }
    }

    pub fn of_java(&self, jvm: &HotSpot, address: u64, code: JavaCode, log: &mut RecordLog) -> Numbers {
        let key = Key { address, version: code.version() };
        self.cached(key, |tables, cold| {
            if let Some(&numbers) = tables.java.get(&key) {
                return numbers;
            }
            let describe = |writer: &mut Writer| jvm.describe(code, address, &ProcMemory::open(writer));
            let methods = self.recorder.writer.call(cold, describe).flatten().unwrap_or_default();
            let numbers = announce(&mut tables.next_number, methods.iter().map(|method| method.as_frame()), log);
            if tables.java.len() == MOST_ADDRESSES {
                tables.java.clear();
            }
            tables.java.insert(key, numbers);
            numbers
        })
    }

    pub fn of_listed(&self, address: u64, version: u64, log: &mut RecordLog) -> Numbers {
        self.cached(Key { address, version }, |tables, cold| {
            let is_new = tables.code.at(address).is_none() && !tables.early.contains_key(&address);
            // A process has no jitdump, or makes it before its code, so the search is soon given up.
            if is_new && (tables.early.len() + 1).is_power_of_two() && self.find_jitdump(cold) {
                self.read_lists(tables, false, cold);
            }
            if let Some(code) = tables.code.at(address) {
                let name = std::iter::once(v8::describe(&code.name));
                return *code.numbers.get_or_insert_with(|| announce(&mut tables.next_number, name, log));
            }
            if let Some(Early::Settled) = tables.early.get(&address) {
                return announce(&mut tables.next_number, std::iter::once(v8::describe(b"(unlisted code)")), log);
            }
            if is_new && tables.early.len() < MOST_ADDRESSES {
                let bytes = self.recorder.writer.call(cold, |writer| call_bytes(&ProcMemory::open(writer), address));
                tables.early.insert(address, Early::Waiting(bytes.flatten()));
            }
            Numbers::default()
        })
    }

    fn cached(&self, key: Key, find: impl FnOnce(&mut Tables, &Cold) -> Numbers) -> Numbers {
        let learn = |cold: &Cold| {
            let numbers = find(&mut self.tables.get(cold), cold);
            self.cache.put(key, numbers);
            numbers
        };
        self.cache.get(key).or_else(|| cold(learn)).unwrap_or_default()
    }

    /// Tells whether it has only now found the jitdump. A runtime maps that file to show where it is.
    fn find_jitdump(&self, cold: &Cold) -> bool {
        let find = |writer: &mut Writer| {
            let maps = read_file(writer.proc_directory()?, "maps").ok()?;
            let name = format!("/jit-{}.dump", self.recorder.pid);
            let line = maps.split(|&byte| byte == b'\n').find(|line| line.ends_with(name.as_bytes()))?;
            self.jitdump.set_path(&line[line.iter().position(|&byte| byte == b'/')?..]);
            Some(())
        };
        self.jitdump.path().is_none() && self.recorder.writer.call(cold, find).flatten().is_some()
    }

    fn read_lists(&self, tables: &mut Tables, is_ending: bool, cold: &Cold) {
        // First, so that whatever is added meanwhile counts as a change.
        let states = [&self.perf_map, &self.jitdump].map(|watch| (watch, watch.state()));
        self.recorder.writer.call(cold, |writer| {
            let Tables { perf_map, jitdump, code, early, litter, .. } = tables;
            // For each early address that is now listed, whether all its entries agree.
            let (mut listed, mut is_stale) = (BTreeMap::<u64, bool>::new(), false);
            let mut add = |entry: Entry| {
                let moved_name;
                let (addresses, name) = match entry {
                    Entry::New { addresses, name } => (addresses, name),
                    Entry::Moved { from, addresses } => {
                        let Some(old) = code.at(from) else { return };
                        moved_name = old.name.clone();
                        (addresses, &*moved_name)
                    }
                };
                for (&address, _) in early.range(addresses.clone()) {
                    let agrees = code.at(address).is_some_and(|old| *old.name == *name);
                    listed.entry(address).and_modify(|all| *all &= agrees).or_insert(true);
                }
                is_stale |= code.insert(addresses, name);
            };
            let map_bytes = perf_map.read(&self.perf_map, &mut add);
            jitdump.read(&self.jitdump, &mut add);
            if is_stale || !listed.is_empty() {
                self.version.fetch_add(1, Ordering::Relaxed);
            }
            if let Some(litter) = litter.as_ref().filter(|_| is_ending || map_bytes >= NEW_ISOLATE_BYTES) {
                litter.remove_map(&self.perf_map, perf_map, is_ending);
                litter.remove_logs(self.recorder.pid);
            }
            if !listed.is_empty() {
                tables.name_early_addresses(listed, writer);
            }
        });
        for (watch, state) in states {
            watch.set_seen(state);
        }
    }
}

impl Tables {
    /// Names addresses from a list that was written late, unless it shows or the code does that they were reused.
    fn name_early_addresses(&mut self, listed: BTreeMap<u64, bool>, writer: &mut Writer) {
        let memory = ProcMemory::open(writer);
        for (address, has_one_name) in listed {
            if let Some(Early::Waiting(before)) = self.early.insert(address, Early::Settled)
                && has_one_name
                && call_bytes(&memory, address).is_none_or(|now| Some(now) == before)
                && let Some(code) = self.code.at(address)
            {
                writer.extra_note(&ExtraNote::NamedFrame(NamedFrame { frame: address, ..v8::describe(&code.name) }));
            }
        }
    }
}
