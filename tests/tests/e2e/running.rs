//! Reading the trace of a program that still runs.

use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};
use tracker_tests::{Report, Run, Running, Scratch, ScriptedChild, tracker, wait_until};

#[test]
fn an_idle_programs_trace_keeps_up_and_every_reader_says_that_it_still_runs() {
    let scratch = Scratch::with("driven/idler");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let report_when =
        |what, is_ready: &dyn Fn(&Report) -> bool| wait_until(what, || Some(scratch.report()).filter(is_ready));
    let first = report_when("the first block", &|report| report.figure("site_step", "live_bytes") == 1000);
    let time_ms = |report: &Report| report.json["duration_ms"].as_u64().unwrap();
    let idle = report_when("the clock to go on", &|report| time_ms(report) > time_ms(&first));
    program.send("ab");
    let last = report_when("two more blocks", &|report| report.figure("site_step", "live_bytes") == 3000);
    assert_eq!((last.endings(), last.total("leaked_bytes")), (vec!["running"], 0));

    let output = program.running.output();
    let address = output.rsplit("block ").next().unwrap().split(',').next().unwrap();
    let before = format!("trace.gz@{}ms", time_ms(&idle) - 1);
    let readers = [
        (&["report"][..], "Live now"),
        (&["diff", &before, "trace.gz"], "site_step"),
        (&["find", "trace.gz", address], "site_step"),
    ];
    for (arguments, expected) in readers {
        let answer = scratch.tracker(arguments).succeed().stdout;
        assert!(answer.contains("still running") && answer.contains(expected), "{answer}");
    }
    program.quit();
    assert!(
        readers.iter().all(|(arguments, _)| !scratch.tracker(arguments).succeed().stdout.contains("still running"))
    );
}

const KEYS: u64 = 20_000;

/// A server of its own, and a client of it.
struct Redis {
    _server: Running,
    connection: BufReader<TcpStream>,
    rounds: u64,
}

impl Redis {
    /// With a working set of 20 MB.
    fn start(command: impl FnOnce(&[&str]) -> Command) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let words = ["redis-server", "--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""];
        let server = command(&words).start();
        server.wait_for_output("Ready to accept connections");
        let mut redis =
            Self { _server: server, connection: BufReader::new(TcpStream::connect(address).unwrap()), rounds: 0 };
        (0..KEYS).step_by(100).for_each(|first| redis.ask((first..first + 100).map(set)));
        redis
    }

    fn ask(&mut self, commands: impl Iterator<Item = Vec<String>>) {
        let encode = |words: Vec<String>| {
            words
                .iter()
                .fold(format!("*{}\r\n", words.len()), |text, word| format!("{text}${}\r\n{word}\r\n", word.len()))
        };
        let requests: Vec<_> = commands.map(encode).collect();
        self.connection.get_mut().write_all(requests.concat().as_bytes()).unwrap();
        for answer in (&mut self.connection).lines().take(requests.len()).map(Result::unwrap) {
            assert!(answer.starts_with(['+', ':']), "{answer}");
        }
    }

    /// Replaces some values, and runs a script that the server has not seen.
    fn round(&mut self) {
        self.rounds += 1;
        let script = ["EVAL".to_owned(), format!("return {}", self.rounds), "0".to_owned()];
        let first = self.rounds * 20;
        self.ask((first..first + 20).map(|number| set(number * 7919 % KEYS)).chain([script.to_vec()]));
        std::thread::sleep(Duration::from_millis(5));
    }

    /// Keeps the load up for this long, and then until a report that was made meanwhile finds growth.
    fn assert_scripts_grow(&mut self, scratch: &Scratch, warm_up: Duration) {
        let started = Instant::now();
        let report = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                std::thread::sleep(warm_up.max(Duration::from_secs(3)));
                let finds_growth = |report: &Report| report.json["growing"][0].is_object();
                wait_until("a site that grows", || Some(scratch.report()).filter(finds_growth))
            });
            while !reader.is_finished() {
                self.round();
            }
            reader.join().unwrap()
        });
        assert_eq!(report.endings(), ["running"]);
        assert!(["unmatched_frees", "untracked_memory"].iter().all(|code| !report.warns(code)));
        let text = || scratch.tracker(&["report", "--stacks", "1"]).succeed().stdout;
        let growing = report.json["growing"].as_array().unwrap();
        let frames = growing[0]["stacks"][0]["frames"].as_array().unwrap();
        assert!(frames.iter().any(|frame| frame["function"] == "evalGenericCommand"), "{}", text());
        // Values and their headers come from one path, where a script leaves only a small header.
        let of_values = |site: &&Value| {
            site["stacks"][0]["frames"]
                .as_array()
                .unwrap()
                .iter()
                .all(|frame| frame["function"] != "evalGenericCommand")
        };
        // Values are written at 20 kB a round, and a script keeps well under 2 kB.
        let rate = |site: &Value| site["bytes_per_second"].as_f64().unwrap();
        let per_round = growing.iter().map(rate).sum::<f64>() * started.elapsed().as_secs_f64() / self.rounds as f64;
        assert!(per_round < 4000.0, "{}", text());
        assert!(growing.iter().filter(of_values).all(|site| rate(site) < rate(&growing[0]) / 4.0), "{}", text());
    }
}

fn set(key: u64) -> Vec<String> {
    vec!["SET".to_owned(), format!("key:{key}"), "v".repeat(1000)]
}

#[test]
fn the_top_growing_site_of_a_preloaded_redis_is_on_the_script_path() {
    let (scratch, started) = (Scratch::empty(), Instant::now());
    let mut redis = Redis::start(|words| scratch.traced(words));
    redis.assert_scripts_grow(&scratch, 4 * started.elapsed());
}

#[test]
fn the_top_growing_site_of_an_attached_redis_is_on_the_script_path() {
    let scratch = Scratch::empty();
    // Many systems let only an ancestor attach, so the server's parent becomes `tracker`.
    let script = r#""$@" & until [ -e loaded ]; do sleep 0.05; done; exec "$0" attach $! -o trace.gz"#;
    let mut redis =
        Redis::start(|words| scratch.untraced(&[&["sh", "-c", script, tracker().as_str()], words].concat()));
    scratch.write("loaded", "");
    wait_until("the recording to begin", || scratch.tracker(&["report"]).run().status.success().then_some(()));
    redis.assert_scripts_grow(&scratch, Duration::ZERO);
}
