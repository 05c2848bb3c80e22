//! The header of a case: the comment lines in which a program states how to run it, and its answers.

/// One line of a header. `CONTRIBUTING.md` describes each kind.
#[derive(Debug, PartialEq)]
pub(crate) enum Line {
    Build(Vec<String>),
    Env { name: String, value: String },
    Preload(String),
    Exit(String),
    Report(Vec<String>),
    Expect { site: String, bounds: Vec<Bound> },
    Stack(Vec<String>),
    Warning { code: String, is_given: bool },
}

/// One term of an `expect` line, such as `allocations>=10`.
#[derive(Debug, PartialEq)]
pub(crate) struct Bound {
    pub term: String,
    pub figure: String,
    pub range: std::ops::RangeInclusive<i64>,
}

const KINDS: [&str; 9] = ["build", "env", "preload", "exit", "report", "expect", "stack", "warns", "quiet"];

/// Reads the header lines of a source, and refuses a comment that was probably meant as one.
///
/// A comment line is a header line if its first word ends in a colon, or if it follows a header line.
pub(crate) fn parse(source: &str) -> Result<Vec<Line>, String> {
    let mut lines = Vec::new();
    let mut follows_header = false;
    for text in source.lines() {
        let comment = text.strip_prefix("//").unwrap_or_default().trim();
        let (word, rest) = comment.split_once(' ').unwrap_or((comment, ""));
        let lacks_only_its_colon = KINDS.contains(&word) && rest.contains('=');
        let is_header = !word.is_empty() && (follows_header || lacks_only_its_colon || has_colon(word));
        if is_header {
            let (kind, value) = comment.split_once(':').unwrap_or((comment, ""));
            lines.push(Line::parse(kind, value.trim()).map_err(|fault| format!("{text:?}: {fault}"))?);
        }
        follows_header = is_header;
    }
    Ok(lines)
}

/// Whether a word has a colon other than those of a C++ name.
fn has_colon(word: &str) -> bool {
    word.replace("::", "").contains(':')
}

impl Line {
    pub(crate) fn parse(kind: &str, value: &str) -> Result<Self, String> {
        let words = || value.split_whitespace().map(str::to_owned).collect();
        Ok(match kind {
            "build" => Self::Build(words()),
            "env" => {
                let (name, value) = value.split_once('=').ok_or("it is not KEY=VALUE")?;
                Self::Env { name: name.into(), value: value.into() }
            }
            "preload" => Self::Preload(value.into()),
            "exit" => Self::Exit(value.into()),
            "report" => Self::Report(words()),
            "expect" => {
                let (site, terms) = value.split_once(' ').ok_or("it is not SITE KEY=N")?;
                let bounds = terms.split_whitespace().map(Bound::parse).collect::<Result<_, _>>()?;
                Self::Expect { site: site.into(), bounds }
            }
            "stack" => Self::Stack(value.split(" < ").map(str::to_owned).collect()),
            "warns" | "quiet" => Self::Warning { code: value.into(), is_given: kind == "warns" },
            _ => return Err(format!("a header line starts with a colon after one of {}", KINDS.join(", "))),
        })
    }
}

impl Bound {
    fn parse(term: &str) -> Result<Self, String> {
        let fault = || format!("{term} is not KEY=N, KEY>=N or KEY<=N");
        let (left, number) = term.split_once('=').ok_or_else(fault)?;
        let number = number.parse().map_err(|_| fault())?;
        let (figure, range) = match (left.strip_suffix('>'), left.strip_suffix('<')) {
            (Some(figure), _) => (figure, number..=i64::MAX),
            (_, Some(figure)) => (figure, i64::MIN..=number),
            _ => (left, number..=number),
        };
        Ok(Self { term: term.into(), figure: figure.into(), range })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_is_passed_over() {
        let source = "// std::vector grows, and its\n// stack is deep: very.\n// exit: 0\n// expect: site_a allocations>=2\n\n// More.";
        let bound = Bound { term: "allocations>=2".into(), figure: "allocations".into(), range: 2..=i64::MAX };
        let wanted = [Line::Exit("0".into()), Line::Expect { site: "site_a".into(), bounds: vec![bound] }];
        assert_eq!(parse(source).unwrap(), wanted);
    }

    #[test]
    fn a_misspelt_line_is_refused() {
        for source in [
            "// expects: site_a allocations=1",
            "// Expect: site_a allocations=1",
            "//expcet:site_a allocations=1",
            "// expect site_a allocations=1",
            "// exit: 0\n// quiet incomplete",
            "// expect: site_a",
            "// expect: site_a allocations>1",
            "// expect: site_a allocations=1k",
            "// env: TRACK_LOG",
        ] {
            let line = format!("{:?}: ", source.lines().last().unwrap());
            assert!(parse(source).is_err_and(|fault| fault.starts_with(&line)), "{source}");
        }
    }
}
