//! Which courses count as still growing, on a simulated server.

use crate::fixture::{Folder, Recording, column};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use track_format::process::{Origin, ProcessStart, sample_probability};

const TICK_MS: u64 = 100;
const TICKS: u64 = 600;
/// The two share their site.
const LEAK: &str = "main parse cache";
const WORK: &str = "main serve cache";

/// Has an allocator that hands out the latest freed block of a size first, and records what the recorder would.
pub struct Server {
    pub recording: Recording,
    sample_bytes: u64,
    /// False until an attach.
    recorded: bool,
    seed: u64,
    sizes: HashMap<u64, u64>,
    sampled: HashSet<u64>,
    vacant: HashMap<u64, Vec<u64>>,
    top: u64,
    set: Vec<u64>,
}

impl Server {
    pub fn new(origin: Origin, sample_bytes: u64, seed: u64) -> Self {
        let recording = Recording::started(ProcessStart { sample_bytes, ..Recording::start(100, "./app", origin, 0) });
        let (sizes, sampled, vacant, set) = Default::default();
        Self { recording, sample_bytes, recorded: origin != Origin::Attach, seed, sizes, sampled, vacant, top: 0, set }
    }

    fn exact() -> Self {
        Self::new(Origin::First, 0, 1)
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.seed >> 33) % limit
    }

    pub fn alloc(&mut self, size: u64, stack: &str) -> u64 {
        let address = self.vacant.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
            self.top += size.next_multiple_of(16);
            0x10000 + self.top
        });
        self.sizes.insert(address, size);
        let chance = sample_probability(size, self.sample_bytes);
        if self.recorded && (self.below(1 << 30) as f64) < chance * f64::from(1 << 30) {
            self.sampled.insert(address);
            self.recording.alloc(address, size, stack);
        }
        address
    }

    fn free(&mut self, address: u64) {
        self.vacant.entry(self.sizes.remove(&address).unwrap()).or_default().push(address);
        if self.sampled.remove(&address) || self.recorded && self.sample_bytes == 0 {
            self.recording.free(address);
        }
    }

    fn value_size(&mut self) -> u64 {
        512 + 64 * self.below(16)
    }

    fn load(&mut self, count: u64, stack: &str) {
        for _ in 0..count {
            let size = self.value_size();
            let block = self.alloc(size, stack);
            self.set.push(block);
        }
    }

    fn replace(&mut self, slot: u64, stack: &str) {
        let (size, slot) = (self.value_size(), slot as usize % self.set.len());
        let block = self.alloc(size, stack);
        let old = std::mem::replace(&mut self.set[slot], block);
        self.free(old);
    }

    fn replace_some(&mut self, count: u64) {
        for _ in 0..count {
            let slot = self.below(1 << 30);
            self.replace(slot, WORK);
        }
    }

    fn free_set(&mut self, count: usize) {
        let kept = self.set.len().saturating_sub(count);
        self.set.split_off(kept).into_iter().for_each(|block| self.free(block));
    }

    /// A minute.
    fn run(mut self, mut step: impl FnMut(&mut Self, u64)) -> Self {
        self.recorded = true;
        for tick in 0..TICKS {
            step(&mut self, tick);
            let rss_kib = 4096 + self.top / 1024;
            let time_us = (tick + 1) * TICK_MS * 1000;
            self.recording.packer.tick(track_format::event::Tick { time_us, rss_kib, ..Default::default() });
        }
        self
    }

    pub fn exit(mut self) -> Folder {
        Folder::with(&[self.recording.exit()])
    }
}

/// Each growing stack's function that called the site, with its rate.
fn growing(report: &Value) -> Vec<(String, f64)> {
    let stacks = report["growing"].as_array().unwrap().iter().flat_map(|site| site["stacks"].as_array().unwrap());
    let caller = |stack: &Value| stack["frames"][1]["function"].as_str().unwrap().to_owned();
    stacks.map(|stack| (caller(stack), stack["bytes_per_second"].as_f64().unwrap())).collect()
}

#[track_caller]
fn assert_only_the_leak(report: &Value, rate: f64, tolerance: f64) {
    let found = growing(report);
    assert!(
        matches!(&found[..], [(caller, got)] if caller == "parse" && (got / rate - 1.0).abs() < tolerance),
        "{found:?}"
    );
}

fn leak_beside_a_working_set(server: &mut Server, tick: u64) {
    if tick < 40 {
        server.load(50, WORK)
    } else {
        server.replace_some(20)
    }
    server.alloc(200, LEAK);
}

#[test]
fn a_leak_is_told_from_the_working_set_that_shares_its_site() {
    let mut server = Server::exact().run(leak_beside_a_working_set);
    let folder = Folder::with(&[server.recording.end_member()]);
    let _running = folder.hold_lock(server.recording.id);
    assert_only_the_leak(&folder.json(""), 2000.0, 0.02);
    let text = folder.report("");
    assert!(text.contains("Still growing\n   +2.0 KiB/s      cache  app.c:40  < parse < main\n"), "{text}");
    assert!(folder.report("--stacks 1").contains("+2.0 KiB/s    cache  app.c:40\n                     < parse"));
    assert!(folder.report("--format markdown").contains("| +2.0 KiB/s | cache | app.c:40 | parse &lt; main |"));

    assert_only_the_leak(&folder.json("--since 20s --at 40s"), 2000.0, 0.05);
    assert_eq!(folder.json("--filter serve")["growing"], json!([]));
    assert!(folder.report("--filter serve").contains("Still growing\n  nothing\n"));
    assert_eq!(folder.json("--at 500ms")["growing"], Value::Null);
    assert!(folder.report("--at 500ms").contains("Still growing\n  too early to tell\n"));
}

#[test]
fn what_does_not_keep_rising_is_left_out() {
    type Course = fn(&mut Server, u64);
    let courses: [(&str, Course); 11] = [
        ("a plateau", |server, tick| server.load(if tick == 0 { 100 } else { 0 }, WORK)),
        ("a late step", |server, tick| server.load(if tick == 520 { 100 } else { 0 }, WORK)),
        ("two steps", |server, tick| server.load(if tick == 400 || tick == 520 { 100 } else { 0 }, WORK)),
        ("a short ramp", |server, tick| server.load(u64::from(tick < 100), WORK)),
        ("a long ramp", |server, tick| server.load(u64::from(tick < 450), WORK)),
        ("a cache that fills", |server, tick| {
            server.load((2000 - server.set.len() as u64) / 100 * u64::from(tick > 0), WORK)
        }),
        ("a fast sawtooth", |server, tick| if tick % 7 == 0 { server.free_set(9) } else { server.load(1, WORK) }),
        ("a slow sawtooth", |server, tick| if tick % 205 == 0 { server.free_set(999) } else { server.load(1, WORK) }),
        ("two teeth", |server, tick| if tick == 310 { server.free_set(999) } else { server.load(1, WORK) }),
        ("replacement by another path", |server, tick| {
            if tick == 0 {
                server.load(1500, LEAK)
            } else {
                (0..2).for_each(|next| server.replace(2 * tick + next, WORK))
            }
        }),
        ("replacement by another site", |server, tick| {
            if tick == 0 { server.load(700, "main parse scratch") } else { server.replace(tick, WORK) }
        }),
    ];
    for (name, course) in courses {
        let folder = Server::exact().run(course).exit();
        assert_eq!(growing(&folder.json("")), [], "{name}");
        assert!(!folder.report("").contains("Still growing"), "{name}");
    }
}

#[test]
fn a_working_set_that_wanders_is_left_out_whether_sampled_or_not() {
    for seed in 0..12 {
        let (sample_bytes, replaced) = ([0, 8192][seed as usize % 2], [2, 10, 30][seed as usize % 3]);
        let course =
            |server: &mut Server, tick| if tick == 0 { server.load(2000, WORK) } else { server.replace_some(replaced) };
        assert_eq!(growing(&Server::new(Origin::First, sample_bytes, seed).run(course).exit().json("")), [], "{seed}");
    }
}

#[test]
fn leaks_of_many_shapes_are_found() {
    type Course = fn(&mut Server, u64);
    let courses: [(&str, f64, Course); 6] = [
        ("late", 1000.0, |server, tick| _ = (tick > 400).then(|| server.alloc(100, LEAK))),
        ("rare", 1000.0, |server, tick| _ = (tick % 50 == 0).then(|| server.alloc(5000, LEAK))),
        ("with a step", 1000.0, |server, tick| _ = server.alloc(if tick == 300 { 1 << 20 } else { 100 }, LEAK)),
        ("in the working set's own stack", 8000.0, |server, tick| {
            if tick == 0 {
                server.load(500, LEAK)
            } else {
                (0..20).for_each(|next| server.replace(20 * tick + next, LEAK))
            }
            server.alloc(800, LEAK);
        }),
        ("under a sawtooth", 5000.0, |server, tick| {
            if tick % 5 == 0 {
                server.free_set(99)
            } else {
                server.load(4, LEAK)
            }
            server.alloc(500, LEAK);
        }),
        ("a vector that doubles", 1000.0, |server, tick| {
            if (tick * 3 / 2).is_power_of_two() || (tick * 3 / 2 + 1).is_power_of_two() && tick % 2 == 1 {
                let larger = server.alloc(tick * 200, LEAK);
                server.free_set(1);
                server.set.push(larger);
            }
        }),
    ];
    for (name, rate, course) in courses {
        println!("{name}");
        assert_only_the_leak(&Server::exact().run(course).exit().json(""), rate, 0.25);
    }
}

#[test]
fn a_leak_that_is_spread_thinly_over_many_stacks_is_found_in_their_site() {
    let spread = |server: &mut Server, tick: u64| {
        _ = server.alloc(16, &format!("main {}parse cache", "serve ".repeat(tick as usize % 60)))
    };
    let report = Server::exact().run(spread).exit().json("");
    assert_only_the_leak(&report, 160.0, 0.05);
    assert_eq!(column(&report["growing"][0]["stacks"], "with_others"), json!([true]));
}

#[test]
fn a_shutdown_that_frees_everything_hides_nothing() {
    for (shutdown, frees_the_set) in [(599, true), (570, true), (480, true), (570, false)] {
        let mut leaked = Vec::new();
        let server = Server::exact().run(|server, tick| match tick {
            0 => server.load(2000, WORK),
            _ if tick < shutdown => leaked.push(server.alloc(200, LEAK)),
            _ => {
                leaked.drain(..).for_each(|block| server.free(block));
                server.free_set(if frees_the_set { 2000 / (TICKS - shutdown).min(20) as usize } else { 0 });
            }
        });
        let report = server.exit().json("");
        assert_eq!(report["totals"]["leaked_bytes"] == 0, frees_the_set);
        assert_only_the_leak(&report, 2000.0, 0.05);
    }
}

#[test]
fn a_leak_under_load_is_still_named_once_the_load_has_stopped() {
    let folder =
        Server::exact().run(|server, tick| _ = (tick < 330).then(|| leak_beside_a_working_set(server, tick))).exit();
    assert_only_the_leak(&folder.json(""), 2000.0, 0.05);
    assert!(folder.report("").contains("when the program went idle"));
}

#[test]
fn after_an_attach_a_replaced_working_set_is_not_growth() {
    for (in_turn, sample_bytes) in [(true, 0), (false, 0), (true, 512), (false, 512)] {
        let mut server = Server::new(Origin::Attach, sample_bytes, 1);
        server.load(8000, WORK);
        let server = server.run(|server, tick| {
            if in_turn {
                (0..8).for_each(|next| server.replace(8 * tick + next, WORK))
            } else {
                server.replace_some(8)
            }
            server.alloc(200, LEAK);
        });
        let folder = server.exit();
        let report = folder.json("");
        assert_only_the_leak(&report, 2000.0, 0.2);
        assert_eq!((&report["replacing_stacks"], &report["warnings"]), (&json!(1), &json!([])));
        assert!(folder.report("").contains("left out: 1 stack that so far only took the place"));
    }
}

#[test]
fn after_an_attach_a_leak_that_fills_the_holes_of_older_blocks_is_still_found() {
    let mut server = Server::new(Origin::Attach, 0, 1);
    server.load(8000, WORK);
    let server = server.run(|server, _| {
        server.replace_some(8);
        let size = server.value_size();
        server.alloc(size, LEAK);
    });
    assert_only_the_leak(&server.exit().json(""), 9920.0, 0.1);
}

#[test]
fn a_sampled_leak_has_a_rate_within_its_error() {
    for seed in 1..5 {
        let report = Server::new(Origin::First, 1024, seed).run(leak_beside_a_working_set).exit().json("");
        let error = report["growing"][0]["standard_error"].as_f64().unwrap() / 2000.0;
        assert!((0.05..0.25).contains(&error), "{error}");
        assert_only_the_leak(&report, 2000.0, 3.0 * error);
    }
}
