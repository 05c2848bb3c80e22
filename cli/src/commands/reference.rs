//! Renders `docs/reference/commands.md` from the parser's definitions, and tests that the committed page is current.

use super::Cli;
use clap::{Arg, ArgAction, Command, CommandFactory};
use std::fs;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/commands.md");
const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p tracker --lib commands::reference";
const INTRODUCTION: &str = "\
This page is generated from `--help`. [Recording](recording.md) has the environment variables, the syntax of sizes and
times, and the exit statuses.";

/// A command that has this many rows in common with an earlier one links to them. Fewer are repeated.
const ROWS_WORTH_A_LINK: usize = 3;

/// One argument, option or subcommand, as a row of a table.
#[derive(Debug, Clone, PartialEq)]
struct Row {
    name: String,
    meaning: String,
}

impl Row {
    fn of_argument(argument: &Arg) -> Self {
        let value = argument.get_value_names().and_then(<[_]>::first).filter(|_| argument.get_action().takes_values());
        let name = match (argument.get_long(), value) {
            (Some(long), Some(value)) => format!("`--{long} {value}`"),
            (Some(long), None) => format!("`--{long}`"),
            (None, value) => format!("`{}`", value.expect("a positional argument has a name")),
        };
        let name = match argument.get_short() {
            Some(short) => format!("`-{short}`, {name}"),
            None => name,
        };
        Self { name, meaning: meaning_of(argument) }
    }

    fn of_subcommand(command: &Command) -> Self {
        let mut name = command.get_name().to_owned();
        for argument in command.get_positionals() {
            name += &format!(" {}", argument.get_id().as_str().to_uppercase());
        }
        Self { name: format!("`{name}`"), meaning: about(command) }
    }
}

fn meaning_of(argument: &Arg) -> String {
    let mut sentences: Vec<_> = argument.get_help().map(ToString::to_string).into_iter().collect();
    if argument.get_action().takes_values() {
        let values: Vec<_> = argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        if !values.is_empty() {
            sentences.push(format!("One of {}", values.join(", ")));
        }
        if argument.is_required_set() && !argument.is_positional() {
            sentences.push("Required".to_owned());
        }
        if matches!(argument.get_action(), ArgAction::Append) && !argument.is_positional() {
            sentences.push("Repeatable".to_owned());
        }
        if let Some(default) = argument.get_default_values().first() {
            return format!("{} [default: {}]", sentences.join(". "), default.display());
        }
    }
    sentences.join(". ")
}

fn about(command: &Command) -> String {
    command.get_about().expect("every command has a summary").to_string()
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| command.get_name() != "help" && !command.is_hide_set())
}

/// The rows that `--help` lists under this heading, or under none. Positional arguments come first.
fn rows(command: &Command, heading: Option<&str>) -> Vec<Row> {
    let is_listed = |it: &&Arg| it.get_help_heading() == heading && it.get_id() != "help" && !it.is_hide_set();
    let mut arguments: Vec<_> = command.get_arguments().filter(is_listed).collect();
    arguments.sort_by_key(|argument| !argument.is_positional());
    arguments.into_iter().map(Row::of_argument).collect()
}

fn headings(command: &Command) -> Vec<&str> {
    let mut headings: Vec<_> = command.get_arguments().filter_map(Arg::get_help_heading).collect();
    headings.dedup();
    headings
}

fn table(rows: &[Row]) -> String {
    let mut table = "| Argument | Meaning |\n| --- | --- |".to_owned();
    for Row { name, meaning } in rows {
        table += &format!("\n| {} | {} |", name.replace('|', "\\|"), meaning.replace('|', "\\|"));
    }
    table
}

fn link(heading: &str) -> String {
    format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-"))
}

fn title(command: &Command) -> String {
    format!("tracker {}", command.get_name())
}

/// The paragraphs on one command. `earlier` are the commands above it on the page.
fn section(command: &Command, earlier: &[&Command]) -> Vec<String> {
    let mut own = rows(command, None);
    let mut elsewhere = Vec::new();
    for other in earlier {
        let theirs = rows(other, None);
        let common: Vec<_> = own.iter().filter(|row| theirs.contains(row)).map(|row| row.name.clone()).collect();
        if common.len() >= ROWS_WORTH_A_LINK {
            elsewhere.push(format!("{} as in {}", common.join(", "), link(&title(other))));
            own.retain(|row| !theirs.contains(row));
        }
    }
    let groups: Vec<_> = headings(command).into_iter().map(link).collect();
    if !groups.is_empty() {
        elsewhere.push(format!("the options under {}", groups.join(" and ")));
    }
    own.extend(subcommands(command).map(Row::of_subcommand));

    let help = command.get_after_help().expect("every command has examples").to_string();
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    let mut paragraphs = vec![
        format!("## {}", title(command)),
        format!("{}.", about(command)),
        format!("```sh no-run\n{}\n```", examples.join("\n")),
    ];
    if !own.is_empty() {
        paragraphs.push(table(&own));
    }
    if !elsewhere.is_empty() {
        paragraphs.push(format!("Also takes {}.", elsewhere.join(", and ")));
    }
    paragraphs
}

fn render() -> String {
    let mut cli = Cli::command();
    cli.build();
    let commands: Vec<_> = subcommands(&cli).collect();
    let contents: Vec<_> = commands.iter().map(|command| link(&title(command))).collect();
    let mut paragraphs = vec![
        format!("<!-- Do not edit. To rewrite: {UPDATE} -->"),
        "# Commands".to_owned(),
        INTRODUCTION.to_owned(),
        contents.join(",\n"),
    ];
    let mut groups: Vec<(&str, Vec<Row>)> = Vec::new();
    for (position, command) in commands.iter().enumerate() {
        paragraphs.extend(section(command, &commands[..position]));
        for heading in headings(command) {
            let group = rows(command, Some(heading));
            match groups.iter().find(|(known, _)| *known == heading) {
                Some((_, known)) => assert_eq!(&group, known, "{heading:?} differs in {}", title(command)),
                None => groups.push((heading, group)),
            }
        }
    }
    for (heading, group) in groups {
        paragraphs.extend([format!("## {heading}"), table(&group)]);
    }
    paragraphs.join("\n\n") + "\n"
}

#[test]
fn the_committed_page_is_current() {
    let page = render();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == page, "{PAGE} is out of date; run `{UPDATE}`");
}
