//! The command line: a file for each command, and the flags and streams that they share.

mod attach;
mod baseline;
mod check;
mod completions;
mod ctl;
mod diff;
mod export;
mod find;
pub mod follow;
mod group_by;
mod input;
mod judging;
mod lib_path;
mod man_pages;
mod output;
mod page;
mod push;
mod query;
mod recording;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod serve;
mod symbolize;
mod top;

use crate::views::escape::printable;
use clap::{Parser, Subcommand};
use std::io::{self, Write};
use std::process::ExitCode;

/// Bad usage, or input that cannot be judged.
const FAILURE: u8 = 2;

/// An exact, low-overhead heap profiler for Linux
#[derive(Parser)]
#[command(
    name = "tracker",
    version,
    after_help = "Example:\n  tracker run -- ./app --its-flag\n  tracker report trace.gz"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Report(Box<report::Args>),
    Symbolize(symbolize::Args),
    Find(find::Args),
    Attach(attach::Args),
    Serve(Box<serve::Args>),
    Ctl(ctl::Args),
    Baseline(Box<baseline::Args>),
    Diff(Box<diff::Args>),
    Check(Box<check::Args>),
    Top(Box<top::Args>),
    Export(Box<export::Args>),
    Push(Box<push::Args>),
    LibPath(lib_path::Args),
    Completions(completions::Args),
    ManPages(man_pages::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::execute(&args),
        Command::Report(args) => report::execute(&args),
        Command::Symbolize(args) => symbolize::execute(&args),
        Command::Find(args) => find::execute(&args),
        Command::Attach(args) => attach::execute(&args),
        Command::Serve(args) => serve::execute(&args),
        Command::Ctl(args) => ctl::execute(&args),
        Command::Baseline(args) => baseline::execute(&args),
        Command::Diff(args) => diff::execute(&args),
        Command::Check(args) => check::execute(&args),
        Command::Top(args) => top::execute(*args),
        Command::Export(args) => export::execute(&args),
        Command::Push(args) => push::execute(&args),
        Command::LibPath(args) => lib_path::execute(&args),
        Command::Completions(args) => completions::execute(&args),
        Command::ManPages(args) => man_pages::execute(&args),
    };
    outcome.unwrap_or_else(|error| {
        complain(&error);
        ExitCode::from(FAILURE)
    })
}

fn complain(error: &anyhow::Error) {
    // There is nowhere left to report a failure to write to stderr.
    let _ = writeln!(io::stderr(), "tracker: {}", printable(&format!("{error:#}")));
}

fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(message));
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn every_help_has_an_example_of_its_own_command() {
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("tracker {}", command.get_name())), "{}", command.get_name());
        }
    }
}
