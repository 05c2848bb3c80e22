//! `docs/reference.md` has each command, flag and variable that there is, and no other.

use super::{HELP, flags_in, flags_of};
use std::collections::BTreeSet;
use tracker_tests::{Page, Run, Scratch, project};

fn reference() -> Page {
    Page::named("docs/reference.md")
}

fn first_cells(page: &Page) -> String {
    page.text.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next()).collect::<Vec<_>>().join(" ")
}

/// A command's section, and the shared ones that its line `Also takes ...` links to.
fn entry(name: &str) -> Page {
    let reference = reference();
    let mut entry = reference.section(&format!("tracker {name}"));
    let also = entry.text.lines().find(|line| line.starts_with("Also takes")).unwrap_or_default().to_owned();
    let shared = reference.sections().filter(|(heading, _)| also.contains(&format!("(#{})", Page::anchor(heading))));
    entry.text.extend(shared.map(|(_, section)| section.text));
    entry
}

#[test]
fn it_has_every_command_flag_and_value() {
    let reference = reference();
    let listed: BTreeSet<_> = reference.sections().filter_map(|(title, _)| title.strip_prefix("tracker ")).collect();
    assert_eq!(listed, HELP[1..].iter().map(|(name, _)| name.as_str()).collect());
    let figures = Page::named("docs/figures.md").text;
    for (name, help) in &HELP[1..] {
        let (entry, mut flags) = (entry(name), flags_of(help));
        flags.retain(|flag| !["-h", "--help"].contains(&flag.as_str()));
        assert_eq!(flags_in(&first_cells(&entry)), flags, "the reference, and `tracker {name} --help`");
        let brief = Scratch::empty().tracker(&[name, "-h"]).succeed().stdout;
        let lists = brief.split("[possible values:").skip(1).filter_map(|rest| rest.split(']').next());
        for value in lists.flat_map(|list| list.split(',')).map(|value| format!("`{}`", value.trim())) {
            assert!(entry.text.contains(&value) || figures.contains(&value), "tracker {name} lacks {value}");
        }
    }
}

#[test]
fn it_has_every_variable() {
    let mut grep = Scratch::empty().untraced(&["grep", "-rohE", r#""(TRACK|TRACKER|DEBUGINFOD)_[A-Z_]+""#]);
    let found = grep.args(["preload/src", "cli/src"]).current_dir(project()).succeed().stdout;
    let read: BTreeSet<_> = found.lines().map(|name| name.trim_matches('"')).collect();
    let spans = reference().spans();
    let names = spans.iter().filter_map(|span| span.split('=').next()).filter(|name| !name.ends_with('_'));
    let listed = names.filter(|name| name.starts_with("TRACK") || name.starts_with("DEBUGINFOD"));
    assert_eq!(listed.collect::<BTreeSet<_>>(), read);
}
