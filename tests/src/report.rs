//! The JSON report, with its figures gathered by the `site_*` functions of the test programs.

use crate::project;
use serde_json::Value;
use std::sync::LazyLock;

/// The schema that lists the warning codes.
const SCHEMA: &str = "docs/schemas/common.schema.json";

/// The output of `tracker report --format json`.
pub struct Report {
    pub json: Value,
}

/// One stack of a report, with its figures.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The report's site that lists this stack.
    pub site: &'a Value,
    pub json: &'a Value,
}

#[track_caller]
fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().unwrap_or_else(|| panic!("the report has no list {key:?}"))
}

#[track_caller]
fn figure(object: &Value, key: &str) -> i64 {
    object[key].as_i64().unwrap_or_else(|| panic!("the report has no figure {key:?}"))
}

/// Refuses a misspelt warning code, which would pass for a warning that is never given.
#[track_caller]
fn require_known_code(code: &str) {
    static CODES: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let text = std::fs::read_to_string(project().join(SCHEMA)).expect(SCHEMA);
        let schema: Value = serde_json::from_str(&text).expect(SCHEMA);
        let codes = schema["$defs"]["warning"]["properties"]["code"]["examples"].as_array();
        codes.expect("the schema lists the warning codes").clone()
    });
    assert!(CODES.iter().any(|known| known == code), "{code:?} is none of the warning codes in {SCHEMA}");
}

impl<'a> Stack<'a> {
    /// The frames, innermost first.
    pub fn frames(self) -> &'a [Value] {
        list(self.json, "frames")
    }

    /// The frames' functions, with `?` for an unknown one. The cold part of a function has the function's name.
    pub fn functions(self) -> Vec<&'a str> {
        let names = self.frames().iter().map(|frame| frame["function"].as_str().unwrap_or("?"));
        names.map(|name| name.strip_suffix(".cold").unwrap_or(name)).collect()
    }
}

impl Report {
    #[track_caller]
    pub(crate) fn parse(text: &str) -> Self {
        let report = Self { json: serde_json::from_str(text).expect("the report is JSON") };
        let of_sites: i64 = report.sites().iter().map(|site| figure(site, "allocations")).sum();
        assert_eq!(of_sites, report.total("allocations"), "the sites do not add up to the total");
        report
    }

    pub fn is_complete(&self) -> bool {
        self.json["complete"].as_bool().expect("the report says whether it is complete")
    }

    /// Requires that the trace is complete.
    #[track_caller]
    pub fn complete(self) -> Self {
        assert!(self.is_complete(), "the trace is incomplete: {}", self.json["warnings"]);
        self
    }

    /// Whether the report has a warning with this code.
    #[track_caller]
    pub fn warns(&self, code: &str) -> bool {
        require_known_code(code);
        list(&self.json, "warnings").iter().any(|warning| warning["code"] == code)
    }

    pub fn processes(&self) -> &[Value] {
        list(&self.json, "processes")
    }

    /// How each process ended, sorted.
    pub fn endings(&self) -> Vec<&str> {
        let mut endings: Vec<_> = self.processes().iter().map(|process| process["ended"].as_str().unwrap()).collect();
        endings.sort_unstable();
        endings
    }

    pub fn sites(&self) -> &[Value] {
        list(&self.json, "sites")
    }

    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.sites().iter().flat_map(|site| list(site, "stacks").iter().map(move |json| Stack { site, json }))
    }

    /// The stacks whose innermost `site_*` function is this one.
    pub fn stacks_of(&self, site: &str) -> Vec<Stack<'_>> {
        let owned = |stack: &Stack| stack.functions().into_iter().find(|name| name.starts_with("site_")) == Some(site);
        self.stacks().filter(owned).collect()
    }

    /// A figure of the whole run.
    #[track_caller]
    pub fn total(&self, key: &str) -> i64 {
        figure(&self.json["totals"], key)
    }

    /// A figure, summed over [`Self::stacks_of`] the site.
    #[track_caller]
    pub fn figure(&self, site: &str, key: &str) -> i64 {
        // A misspelt key must not pass for 0 where a site has no stacks.
        self.total(key);
        self.stacks_of(site).iter().map(|stack| figure(stack.json, key)).sum()
    }
}
