//! Reads a budget: rules in TOML.

use super::rule::{Condition, Rule, RuleScope, parse_amount};
use super::tolerance::NoiseFloor;
use crate::model::metrics::Metric;
use crate::profile::Moment;
use crate::suppressions::Pattern;
use crate::user_text::{self, LineError, quoted};
use anyhow::Context;
use std::ops::Range;
use std::path::PathBuf;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const SHARED_KEYS: [&str; 3] = ["fail_on", "noise_bytes", "noise_allocations"];
const RULE_KEYS: [&str; 7] = ["name", "heap", "process", "site", "each", "since", "at"];
const RULE: &str = "rule";

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Budget {
    pub noise: NoiseFloor,
    pub rules: Vec<Rule>,
}

/// The rules of all the files. Of two noise floors, the first counts.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Budget> {
    let mut all = Budget::default();
    for path in paths {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read the budget {}", path.display()))?;
        let budget = parse(&bytes).map_err(|fault| fault.in_file(path))?;
        all.noise = all.noise.or(budget.noise);
        all.rules.extend(budget.rules);
    }
    Ok(all)
}

fn parse(bytes: &[u8]) -> Result<Budget, LineError> {
    // Text that was copied from a page has spaces that TOML does not know.
    let reader = BudgetReader { text: &user_text::decode(bytes).replace(['\u{a0}', '\u{202f}'], " ") };
    let document = DeTable::parse(reader.text).map_err(|error| reader.syntax_fault(&error))?;
    let (scope, conditions, tables) = reader.table(document.get_ref(), true)?;
    let mut budget = Budget { noise: scope.noise, rules: conditions.into_iter().map(Rule::from).collect() };
    for value in tables {
        let table =
            value.get_ref().as_table().ok_or_else(|| reader.fault(value.span(), "write `[[rule]]` above a rule"))?;
        let (scope, conditions, _) = reader.table(table, false)?;
        if conditions.is_empty() {
            return Err(reader.fault(value.span(), "this rule has no `fail_on`, so it could never fail"));
        }
        budget.rules.extend(conditions.into_iter().map(|condition| Rule { condition, scope: scope.clone() }));
    }
    if budget.rules.is_empty() {
        return Err(reader.fault(0..0, "there are no rules; write one such as fail_on = \"peak_bytes > 10MiB\""));
    }
    Ok(budget)
}

type TomlValue<'a> = Spanned<DeValue<'a>>;

struct BudgetReader<'a> {
    text: &'a str,
}

impl<'a> BudgetReader<'a> {
    fn fault(&self, span: Range<usize>, message: impl Into<String>) -> LineError {
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        LineError { line: before.matches('\n').count() + 1, message: message.into() }
    }

    fn syntax_fault(&self, error: &toml::de::Error) -> LineError {
        let mut fault = self.fault(error.span().unwrap_or_default(), error.message());
        let line = self.text.lines().nth(fault.line - 1).unwrap_or_default().trim();
        let hint = match line.split_once('=').map(|(_, value)| value.trim()) {
            _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
            Some(value) if !value.starts_with(['"', '\'', '[']) => "; put the value in quotes",
            None if line.contains('>') && !line.contains('"') => "; write fail_on = \"...\" around a rule",
            _ => "",
        };
        fault.message = format!("{} is not TOML: {}{hint}", quoted(line), fault.message);
        fault
    }

    /// A table's scope and conditions, and the rules inside it.
    fn table<'t>(
        &self,
        table: &'t DeTable<'a>,
        is_top: bool,
    ) -> Result<(RuleScope, Vec<Condition>, Vec<&'t TomlValue<'a>>), LineError> {
        let mut scope = RuleScope::default();
        let mut conditions = Vec::new();
        let mut rules = Vec::new();
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        for (key, value) in entries {
            let text = || self.parsed(value, |text| Ok(text.to_owned()));
            match user_text::plain_name(key.get_ref()).as_str() {
                "fail_on" => {
                    for item in one_or_more(value) {
                        conditions.push(self.parsed(item, str::parse)?);
                    }
                }
                "noise_bytes" => scope.noise.bytes = Some(self.parsed(value, |text| parse_amount(text, true))?),
                "noise_allocations" => {
                    scope.noise.allocations = Some(self.parsed(value, |text| parse_amount(text, false))?);
                }
                RULE if is_top => rules.extend(one_or_more(value)),
                name if is_top && RULE_KEYS.contains(&name) => {
                    return Err(self.fault(key.span(), format!("`{name}` belongs under a `[[rule]]` line")));
                }
                "name" => scope.name = Some(text()?),
                "heap" => scope.heap = Some(text()?),
                "process" => scope.process = Some(text()?),
                "site" => scope.site = Some(Pattern::new(&text()?)),
                "since" => scope.since = Some(self.parsed(value, moment)?),
                "at" => scope.at = Some(self.parsed(value, moment)?),
                "each" => {
                    let yes_or_no =
                        |text: &str| text.to_lowercase().parse().map_err(|_| "`each` is true or false".into());
                    scope.each = self.parsed(value, yes_or_no)?;
                }
                name if Metric::from_name(name).is_some() => {
                    return Err(
                        self.fault(key.span(), format!("`{name}` is not a key; write fail_on = \"{name} > LIMIT\""))
                    );
                }
                _ => {
                    let valid = SHARED_KEYS.iter().chain(if is_top { &[RULE][..] } else { &RULE_KEYS });
                    return Err(self.fault(key.span(), user_text::unknown("key", key.get_ref(), valid.copied())));
                }
            }
        }
        Ok((scope, conditions, rules))
    }

    /// Parses one value. Numbers and booleans are read as their text, so that quotes around them make no difference.
    fn parsed<T>(&self, value: &TomlValue<'a>, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, LineError> {
        let outcome = match value.get_ref() {
            DeValue::String(text) if text.trim().is_empty() => Err("this value is empty".to_owned()),
            DeValue::String(text) => user_text::ensure_decoded(text).and_then(|()| parse(text.trim())),
            DeValue::Array(_) | DeValue::Table(_) => Err("one value is wanted here, not a list or a table".to_owned()),
            _ => parse(&self.text[value.span()]),
        };
        outcome.map_err(|message| self.fault(value.span(), message))
    }
}

fn moment(text: &str) -> Result<Moment, String> {
    text.parse().map_err(|why| format!("{} is no moment; {why}", quoted(text)))
}

fn one_or_more<'t, 'a>(value: &'t TomlValue<'a>) -> Vec<&'t TomlValue<'a>> {
    value.get_ref().as_array().map_or_else(|| vec![value], |items| items.iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "noise_bytes = 1_000\nfail_on = ['peak_bytes > +5%']\n\n[[rule]]\nsite = 'parse'\neach = true\n\
                         since = 'mark:warm'\nat = 'End'\nfail_on = 'allocations>0'\n";

    #[test]
    fn a_budget_reads_the_same_however_it_was_saved() {
        let budget = parse(PLAIN.as_bytes()).unwrap();
        let rules: Vec<_> = budget.rules.iter().map(Rule::to_string).collect();
        assert_eq!(rules, ["peak_bytes > +5%", "allocations>0 (each site parse, since mark:warm, at end)"]);
        assert_eq!(budget.noise.bytes, Some(1000));
        for bytes in [
            format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            PLAIN.replace(' ', "\u{a0}").replace("1_000", "'1 kB'").replace("fail_on", "Fail-On").into_bytes(),
        ] {
            assert_eq!(parse(&bytes).unwrap(), budget);
        }
    }

    #[test]
    fn mistakes_name_their_line_and_the_remedy() {
        for (right, wrong, line, remedy) in [
            ("site", "sight", 5, "unknown key `sight`; the nearest valid one is `site`"),
            ("[[rule]]", "[[rules]]", 4, "the nearest valid one is `rule`"),
            ("allocations>", "alocations>", 9, "the nearest valid one is `allocations`"),
            ("1_000", "10MB", 1, "put the value in quotes"),
            ("'parse'", "“parse”", 5, "use straight quotes"),
            ("'parse'", "''", 5, "empty"),
            ("mark:warm", "warm", 7, "`warm` is no moment"),
            ("[[rule]]", "site = 'x'\n[[rule]]", 4, "`site` belongs under"),
            ("fail_on = 'allocations>0'", "", 4, "could never fail"),
            ("noise_bytes", "peak_bytes", 1, "write fail_on"),
            (PLAIN, "# nothing", 1, "there are no rules"),
        ] {
            let fault = parse(PLAIN.replace(right, wrong).as_bytes()).unwrap_err();
            assert!(fault.line == line && fault.message.contains(remedy), "{wrong}: {fault}");
        }
    }

    #[test]
    fn a_name_that_is_not_utf8_is_refused() {
        let fault = parse(b"[[rule]]\nsite = 'caf\xe9'\nfail_on = 'allocations>0'").unwrap_err();
        assert!(fault.line == 2 && fault.message.contains("save the file as UTF-8"), "{fault}");
    }
}
