//! The spelling of values that are both a variable for the library and a flag of the command.

use std::time::Duration;

/// Splits `10.5 MiB` into its number and its unit. `_` may group digits.
fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.' | '_')).unwrap_or(text.len()));
    Some((digits.replace('_', "").parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// Parses a size, as in `512KiB`, `10 MB`, `10m` or `1_000`. `kB` is 1,000 bytes; `KiB` and a bare `k` are 1,024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = number_and_unit(text)?;
    let scale = match unit.as_bytes() {
        [] | b"b" | b"byte" | b"bytes" => {
            return (number.fract() == 0.0 && number < u64::MAX as f64).then_some(number as u64);
        }
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as u32 + 1;
            match rest {
                b"" | b"i" | b"ib" => 1024_u64.pow(power),
                b"b" => 1000_u64.pow(power),
                _ => return None,
            }
        }
    };
    let bytes = number * scale as f64;
    (bytes < u64::MAX as f64).then_some((bytes + 0.5) as u64)
}

/// Parses a time with its unit, as in `10ms`, `12.5s` or `2min`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = number_and_unit(text)?;
    let seconds = match unit.as_str() {
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number * seconds).ok()
}

pub const DEFAULT_OUTPUT: &str = "trace.gz";

/// What `--jit` adds to `NODE_OPTIONS`: a perf map, and code of its own for each interpreted function.
pub const NODE_JIT_OPTIONS: &str = "--perf-basic-prof --interpreted-frames-native-stack";

/// The values that the patterns in an output name stand for.
pub struct OutputFacts<'a> {
    pub pid: u32,
    /// The program as it was invoked; only its last component is used.
    pub program: &'a [u8],
    pub host: &'a [u8],
    pub variable: &'a dyn Fn(&[u8]) -> Option<Vec<u8>>,
}

/// Expands `%p`, `%e`, `%h`, `%q{VAR}` and `%%`. The error says what is wrong with the pattern.
pub fn expand_output(mut pattern: &[u8], facts: &OutputFacts) -> Result<Vec<u8>, String> {
    let mut path = Vec::new();
    while let Some(&byte) = pattern.split_off_first() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        match pattern.split_off_first() {
            Some(b'%') => path.push(b'%'),
            Some(b'p') => path.extend(facts.pid.to_string().bytes()),
            Some(b'e') => path.extend(facts.program.rsplit(|&byte| byte == b'/').next().unwrap_or_default()),
            Some(b'h') => path.extend(facts.host),
            Some(b'q') => {
                let close = pattern.iter().position(|&byte| byte == b'}').filter(|_| pattern.starts_with(b"{"));
                let close = close.ok_or("%q needs a variable in braces, as in %q{RANK}")?;
                let name = &pattern[1..close];
                let unset = || format!("the variable {} is not set", String::from_utf8_lossy(name));
                path.extend((facts.variable)(name).ok_or_else(unset)?);
                pattern = &pattern[close + 1..];
            }
            _ => return Err("% must be followed by p, e, h, q{VAR} or %".to_owned()),
        }
    }
    Ok(path)
}

/// Gives the path for a run when another is still writing to `path`: `trace.gz` becomes `trace.PID.gz`.
pub fn diverted_output(path: &[u8], pid: u32) -> Vec<u8> {
    let (stem, extension) = path.split_at(path.strip_suffix(b".gz").map_or(path.len(), <[u8]>::len));
    [stem, format!(".{pid}").as_bytes(), extension].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [("1_000", 1000), ("10MB", 10_000_000), (" 10 MiB ", 10 << 20), ("1.5k", 1536), ("0 B", 0)]
        {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "MiB", "1.5", "-1", "1,000", "10 MiBs", "1e3", "99999999999T", "19000000000000000000"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn a_duration_needs_its_unit() {
        assert_eq!(parse_duration("12.5s"), Some(Duration::from_millis(12_500)));
        assert_eq!(parse_duration("10 ms"), Some(Duration::from_millis(10)));
        assert_eq!(parse_duration("10"), None);
    }

    #[test]
    fn output_patterns_expand_or_say_what_is_wrong() {
        let variable = |name: &[u8]| (name == b"RANK").then(|| b"3".to_vec());
        let facts = OutputFacts { pid: 42, program: b"./bin/app", host: b"node", variable: &variable };
        assert_eq!(expand_output(b"%e-%h-%p-%q{RANK}%%.gz", &facts).unwrap(), b"app-node-42-3%.gz");
        assert!(expand_output(b"%q{OTHER}", &facts).unwrap_err().contains("OTHER"));
        for pattern in [&b"%x"[..], b"%", b"%q", b"%q{RANK", b"%q}"] {
            assert!(expand_output(pattern, &facts).is_err());
        }
        assert_eq!(diverted_output(b"out/trace.gz", 42), b"out/trace.42.gz");
    }
}
