//! The reference has each command, flag and variable that the built product has, and no other.

use super::{HELP, flags_in, flags_of};
use std::collections::BTreeSet;
use tracker_tests::{Page, Run, Scratch, project};

/// The flags that the reference gives a command, and the text that describes them.
/// Both include what its line `Also takes ...` refers to: single flags of another command, or a whole shared section.
fn entry(reference: &Page, name: &str) -> (BTreeSet<String>, String) {
    let own = reference.section(&format!("tracker {name}"));
    let also = own.text.lines().find(|line| line.starts_with("Also takes")).unwrap_or_default();
    let also = Page { path: own.path.clone(), text: also.to_owned() };
    let mut names = [own.first_cells(), also.spans()].concat();
    let mut text = own.text;
    for (heading, section) in reference.sections() {
        if also.links().contains(&format!("#{}", Page::anchor(&heading))) {
            if !heading.starts_with("tracker ") {
                names.extend(section.first_cells());
            }
            text += &section.text;
        }
    }
    (flags_in(&names.join(" ")), text)
}

#[test]
fn it_has_every_command_flag_and_value() {
    let reference = Page::named("docs/reference/commands.md");
    let sections = reference.sections();
    let listed: BTreeSet<_> = sections.iter().filter_map(|(title, _)| title.strip_prefix("tracker ")).collect();
    assert_eq!(listed, HELP[1..].iter().map(|(name, _)| name.as_str()).collect());
    for (name, help) in &HELP[1..] {
        let (documented, text) = entry(&reference, name);
        let mut flags = flags_of(help);
        flags.retain(|flag| !["-h", "--help"].contains(&flag.as_str()));
        assert_eq!(documented, flags, "the reference, and `tracker {name} --help`");
        for value in possible_values(name) {
            assert!(text.contains(&format!("`{value}`")), "tracker {name} lacks {value}");
        }
    }
}

/// The values that a command's help lists for any of its arguments.
fn possible_values(command: &str) -> Vec<String> {
    let help = Scratch::empty().tracker(&[command, "-h"]).succeed().stdout;
    let lists = help.split("[possible values:").skip(1).filter_map(|rest| rest.split(']').next());
    lists.flat_map(|list| list.split(',')).map(|value| value.trim().to_owned()).collect()
}

#[test]
fn it_defines_every_metric() {
    let defined = Page::named("docs/reference/glossary.md").section("Metrics").first_cells().join(", ");
    let defined: BTreeSet<_> = defined.split(", ").map(str::to_owned).collect();
    let metrics = possible_values("report").into_iter().filter(|value| value.contains('_') || value == "allocations");
    assert_eq!(defined, metrics.collect());
}

#[test]
fn it_has_every_variable() {
    let mut grep = Scratch::empty().untraced(&["grep", "-rohE", r#""(TRACK|TRACKER|DEBUGINFOD)_[A-Z_]+""#]);
    let found = grep.args(["preload/src", "cli/src"]).current_dir(project()).succeed().stdout;
    let read: BTreeSet<_> = found.lines().map(|name| name.trim_matches('"')).collect();
    let spans = Page::named("docs/reference/recording.md").section("Environment variables").spans();
    let names = spans.iter().filter_map(|span| span.split('=').next()).filter(|name| !name.ends_with('_'));
    let listed = names.filter(|name| name.starts_with("TRACK") || name.starts_with("DEBUGINFOD"));
    assert_eq!(listed.collect::<BTreeSet<_>>(), read);
}
