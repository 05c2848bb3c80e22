//! Every `tracker` line in the pages and in `--help` is one that the command accepts.

use super::{HELP, flags_in, flags_of};
use std::collections::BTreeMap;
use tracker_tests::{Page, Run, Scratch};

/// What stands in for the placeholders whose values are checked. Any other may be a name as it is.
const EXAMPLES: &[(&str, &str)] = &[
    ("[FLAGS]", "--paused"),
    ("ADDRESS", "0x10"),
    ("FIGURE", "peak_bytes"),
    ("FORMAT", "pprof"),
    ("MOMENT", "peak"),
    ("N", "1"),
    ("PID", "1"),
    ("SHELL", "bash"),
    ("SIZE", "1MiB"),
    ("TIME", "1s"),
    ("URL", "http://localhost"),
];

/// Flags of other programs that the prose names alone.
const FOREIGN_FLAGS: &[&str] = &["--git", "--interpreted-frames-native-stack", "--perf-basic-prof", "--prof"];

/// Splits as a shell does, up to the end of the command.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for letter in line.chars() {
        let word = words.last_mut().unwrap();
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            // A quote that closes, having opened before the command.
            (None, '\'' | '"') if word.starts_with('-') && !word.ends_with('=') => break,
            (None, '\'' | '"') => quote = Some(letter),
            (None, '#' | '|' | '&' | ';' | '>' | ')') => break,
            (None, ' ') => words.push(String::new()),
            _ => word.push(letter),
        }
    }
    let example = |word: String| match EXAMPLES.iter().find(|(name, _)| *name == word) {
        Some((_, example)) => (*example).to_owned(),
        None if word.starts_with('$') => "1".to_owned(),
        None => word,
    };
    words.into_iter().filter(|word| !word.is_empty()).map(example).collect()
}

/// The arguments of each call of `tracker`, up to the program that it runs.
fn calls(code: &str) -> Vec<Vec<String>> {
    let code = code.replace("\\\n", " ");
    let starts = code.match_indices("tracker ").map(|(at, name)| (&code[..at], &code[at + name.len()..]));
    let is_call = |before: &str| {
        let line = before.rsplit('\n').next().unwrap_or_default();
        !line.contains("# ") && !line.ends_with("-p ") && (line.is_empty() || line.ends_with([' ', '/', '(', '\'']))
    };
    let calls = starts.filter(|(before, _)| is_call(before)).map(|(_, rest)| words(rest.lines().next().unwrap_or("")));
    calls.map(|words| words.into_iter().take_while(|word| word != "--").collect()).collect()
}

/// A last `--help` makes it stop once it has parsed all before. Only a program's own arguments would take that in.
fn fault(scratch: &Scratch, words: &[String]) -> Option<String> {
    let mut command = scratch.tracker(&[]);
    let outcome = command.args(words).arg("--help").env("PATH", "/nonexistent").run();
    let shows_help = outcome.stdout.contains("Usage: ") || words == ["--version"];
    (!(outcome.status.success() && shows_help)).then_some(outcome.stderr)
}

#[test]
fn every_command_in_the_manual_and_in_help_parses() {
    let mut all = BTreeMap::new();
    for page in Page::all() {
        // Of sample output, only the lines that are commands count.
        let is_command = |line: &&str| ["$ tracker ", "More: tracker "].iter().any(|start| line.starts_with(start));
        let blocks = page.blocks().into_iter().map(|block| match block.language.as_str() {
            "text" => block.code.lines().filter(is_command).collect::<Vec<_>>().join("\n"),
            _ => block.code,
        });
        all.extend(blocks.chain(page.spans()).flat_map(|code| calls(&code)).map(|call| (call, page.path.clone())));
    }
    for (name, help) in HELP.iter() {
        let examples = calls(help.split_once("\nExample").map_or("", |(_, examples)| examples));
        let has_own = examples.iter().any(|call| name.is_empty() || call.first() == Some(name));
        assert!(has_own, "`tracker {name} --help` has no example");
        all.extend(examples.into_iter().map(|call| (call, format!("tracker {name} --help"))));
    }
    let scratch = Scratch::empty();
    let faults = all.iter().filter_map(|(call, place)| Some(format!("{place}: {call:?}: {}", fault(&scratch, call)?)));
    let faults: String = faults.collect();
    assert!(faults.is_empty() && all.len() > 50, "of {} commands:\n{faults}", all.len());
}

#[test]
fn every_flag_in_the_prose_exists() {
    let known: Vec<_> = HELP.iter().flat_map(|(_, help)| flags_of(help)).collect();
    let mut unknown = Vec::new();
    for page in Page::all() {
        let named = page.spans().into_iter().filter(|span| span.starts_with("--")).flat_map(|span| flags_in(&span));
        let named = named.filter(|flag| !known.contains(flag) && !FOREIGN_FLAGS.contains(&flag.as_str()));
        unknown.extend(named.map(|flag| format!("{}: {flag}", page.path)));
    }
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn a_wrong_command_is_noticed() {
    let scratch = Scratch::empty();
    for line in ["tracker reprot", "X=1 tracker run --deep 3 -- ./app", "a && bin/tracker report --sort size | less"] {
        assert!(fault(&scratch, &calls(line)[0]).is_some(), "{line}");
    }
}
