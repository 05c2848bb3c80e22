//! A verdict as test results: a case for each rule, and one for the input.

use super::selection::DiffOptions;
use super::wording;
use crate::comparison::{RuleOutcome, Verdict};
use crate::views::escape::xml;
use std::io::{self, Write};

pub use crate::aliases::verdicts::junit::*;

struct TestCase {
    name: String,
    /// The attributes that say where to look.
    place: String,
    /// `failure`, `error` or `skipped`, and its messages.
    trouble: Option<(&'static str, Vec<String>)>,
}

fn case_of_rule(verdict: &Verdict, outcome: &RuleOutcome, options: &DiffOptions) -> TestCase {
    let worst = outcome.breaches.first();
    let spot = worst.and_then(|breach| breach.culprit.as_ref()?.spot(Some(breach.blamed_metric(&outcome.rule))));
    let place = spot.map_or(String::new(), |spot| {
        let line = spot.line.map_or(String::new(), |line| format!(" line=\"{line}\""));
        format!(" file=\"{}\"{line}", xml(wording::file(spot, options)))
    });
    let trouble = if !outcome.breaches.is_empty() {
        Some(("failure", outcome.breaches.iter().map(|breach| wording::violation(outcome, breach, options)).collect()))
    } else if !verdict.gaps.is_empty() {
        Some(("skipped", vec!["the input cannot be judged".to_owned()]))
    } else {
        outcome.matches_nothing.then(|| ("skipped", vec!["the rule matches no site".to_owned()]))
    };
    TestCase { name: outcome.rule.to_string(), place, trouble }
}

pub(crate) fn write_verdict(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    let gaps: Vec<_> = verdict.gaps.iter().map(|gap| gap.message.clone()).collect();
    let trouble = (!gaps.is_empty()).then_some(("error", gaps));
    let mut cases = vec![TestCase { name: "the input can be judged".to_owned(), place: String::new(), trouble }];
    cases.extend(verdict.outcomes.iter().map(|outcome| case_of_rule(verdict, outcome, options)));
    let count =
        |kind| cases.iter().filter(|case| case.trouble.as_ref().is_some_and(|trouble| trouble.0 == kind)).count();
    let counts = format!("tests=\"{}\" failures=\"{}\" errors=\"{}\"", cases.len(), count("failure"), count("error"));

    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>")?;
    writeln!(out, "  <testsuite name=\"memory\" {counts} skipped=\"{}\">", count("skipped"))?;
    for TestCase { name, place, trouble } in &cases {
        write!(out, "    <testcase classname=\"memory\" name=\"{}\"{place}", xml(name))?;
        let Some((kind, messages)) = trouble else {
            writeln!(out, "/>")?;
            continue;
        };
        let messages: Vec<_> = messages.iter().map(|message| xml(message)).collect();
        writeln!(
            out,
            ">\n      <{kind} message=\"{}\">{}</{kind}>\n    </testcase>",
            messages[0],
            messages.join("\n")
        )?;
    }
    let warnings: Vec<_> =
        verdict.warnings.iter().map(|warning| format!("warning: {}", xml(&warning.message))).collect();
    if !warnings.is_empty() {
        writeln!(out, "    <system-err>{}</system-err>", warnings.join("\n"))?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
