//! The manual is true: its commands run or parse, its links lead somewhere, and its reference and schemas are whole.

mod commands;
mod links;
mod reference;
mod schemas;
mod walks;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use tracker_tests::{Run, Scratch};

/// Each command with its `--help`. The first, without a name, is `tracker` itself.
static HELP: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let scratch = Scratch::empty();
    let help = |words: &[&str]| scratch.tracker(words).arg("--help").succeed().stdout;
    let all = help(&[]);
    let lines = all.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = names.filter(|&name| !["", "help"].contains(&name)).map(|name| (name.to_owned(), help(&[name])));
    [(String::new(), all.clone())].into_iter().chain(commands).collect()
});

/// The words that are flags.
fn flags_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
    words.filter(|word| word.starts_with('-') && word.contains(char::is_alphabetic)).map(str::to_owned).collect()
}

/// The flags that a `--help` lists.
fn flags_of(help: &str) -> BTreeSet<String> {
    let lines = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    lines.flat_map(|line| flags_in(line.trim_start().split("  ").next().unwrap_or_default())).collect()
}
