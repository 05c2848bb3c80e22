//! Lets a user's pattern name a frame without symbols, as reports print it: `app+0x1189`.

use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// The name of a frame without symbols. An address in no module stands alone.
pub(crate) fn offset_name(module: Option<&str>, offset: u64) -> String {
    module.map_or(format!("{offset:#x}"), |module| format!("{module}+{offset:#x}"))
}

/// A pattern that matches this name and no other. It is the name itself, wherever that is taken as it is.
pub(crate) fn offset_pattern(name: &str) -> String {
    if is_offset_name(name) { name.to_owned() } else { exactly(name) }
}

/// A pattern for this text alone. It has no spaces, so that it stays one word wherever it is pasted.
pub(crate) fn exactly(text: &str) -> String {
    format!("^{}$", regex::escape(text).replace(' ', r"\s"))
}

/// Whether a text is a printed name, and not a regular expression that was written to match one.
fn is_offset_name(text: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\w([\w.,=@~+-]*[\w+])?\+)?0x[0-9a-f]+$").expect("a valid pattern"));
    NAME.is_match(text)
}

/// A pattern of `--skip` or `--filter`, as it applies to frames without symbols.
pub(crate) struct OffsetPattern {
    regex: Regex,
    /// The numbers in the pattern, each of which may be the offset of a frame that it names.
    offsets: Vec<u64>,
}

impl OffsetPattern {
    /// Gives `None` unless the pattern has `0x` in it, so that one for functions never matches a module by accident.
    pub fn new(pattern: &Regex) -> Option<Self> {
        let text = Some(pattern.as_str()).filter(|text| text.contains("0x"))?;
        let with_plain_plus = |part: &str| part.replace(r"\+0x", "+0x").replace("+0x", r"\+0x");
        let part = |part: &str| if is_offset_name(part) { exactly(part) } else { with_plain_plus(part) };
        let number = |rest: &str| u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok();
        Some(Self {
            regex: Regex::new(&text.split('|').map(part).collect::<Vec<_>>().join("|")).ok()?,
            offsets: text.split("0x").skip(1).filter_map(number).collect(),
        })
    }

    /// Whether the pattern names this frame, or another place in its `function`.
    pub fn matches(&self, module: Option<&str>, offset: u64, function: Option<&Range<u64>>) -> bool {
        let others = self.offsets.iter().copied().filter(|other| function.is_some_and(|code| code.contains(other)));
        others.chain([offset]).any(|offset| self.regex.is_match(&offset_name(module, offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, module: &str, offset: u64) -> bool {
        let function = (0x1100..0x1200).contains(&offset).then_some(0x1100..0x1200);
        OffsetPattern::new(&Regex::new(pattern).unwrap())
            .is_some_and(|it| it.matches(Some(module), offset, function.as_ref()))
    }

    #[test]
    fn a_printed_name_stands_for_its_function() {
        for module in ["app", "libstdc++.so.6", "g++", "my app (2)"] {
            let name = offset_name(Some(module), 0x1189);
            let pattern = offset_pattern(&name);
            for pattern in [pattern.clone(), regex::escape(&name), format!("other|{pattern}")] {
                assert!(matches(&pattern, module, 0x1189) && matches(&pattern, module, 0x1101), "{pattern}");
                assert!(!matches(&pattern, module, 0x1200) && !matches(&pattern, "libz.so", 0x1189), "{pattern}");
            }
            assert!(!matches(&pattern, module, 0x11890), "{pattern}");
        }
        assert!(matches("^app+0x(1189|2000)$", "app", 0x2000) && matches(r"app\+0x", "app", 1));
        assert!(!matches("app", "app", 0x1189));
    }
}
