//! V8, the engine of node, and the way it names its code.

use crate::base::real;
use track_format::named_frame::{Language, NamedFrame};

/// What comes before the name of a function, and of the top level of a script.
const KINDS: [&[u8]; 6] = [b"JS:", b"LazyCompile:", b"Function:", b"InterpretedFunction:", b"Script:", b"Eval:"];
/// The marks that tell which compiler made the code. One function goes through several.
const TIERS: &[u8] = b"~^+*'";

/// Tells whether the program is linked to V8. This takes the loader's lock.
pub fn is_loaded() -> bool {
    !real::lookup(libc::RTLD_DEFAULT, c"_ZN2v82V810GetVersionEv").is_null()
}

/// Takes apart a name such as `JS:*parse /app/main.js:12:3`. Any other stays as it is.
pub fn describe(name: &[u8]) -> NamedFrame<'_> {
    let other = NamedFrame { frame: 0, language: Language::Other, function: name, file: b"", line: 0 };
    let Some(rest) = KINDS.iter().find_map(|kind| name.strip_prefix(*kind)) else { return other };
    let rest = &rest[rest.iter().take_while(|byte| TIERS.contains(byte)).count()..];
    let (rest, line) = without_number(rest).and_then(|(rest, _)| without_number(rest)).unwrap_or((rest, 0));
    // A function's name and a path may both have spaces.
    let begins_path = |at: &usize| [&b" /"[..], b" file:"].iter().any(|start| rest[*at..].starts_with(start));
    let space = (0..rest.len()).find(begins_path).or_else(|| rest.iter().rposition(|&byte| byte == b' '));
    let (function, file) = space.map_or((rest, &b""[..]), |at| (&rest[..at], &rest[at + 1..]));
    NamedFrame {
        language: Language::JavaScript,
        function: if function.is_empty() { b"(anonymous)" } else { function },
        file: file.strip_prefix(b"file://").unwrap_or(file),
        line,
        ..other
    }
}

/// Splits off a colon and a number at the end.
fn without_number(text: &[u8]) -> Option<(&[u8], u32)> {
    let colon = text.iter().rposition(|&byte| byte == b':')?;
    Some((&text[..colon], str::from_utf8(&text[colon + 1..]).ok()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_function_file_and_line() {
        for (name, function, file, line) in [
            ("JS:~keep /app/main.js:2:21", "keep", "/app/main.js", 2),
            ("JS:*'get size /my app/a.js:3:1", "get size", "/my app/a.js", 3),
            ("LazyCompile:*alloc node:buffer:391:30", "alloc", "node:buffer", 391),
            ("Eval:~ file:///app/main.mjs:1:1", "(anonymous)", "/app/main.mjs", 1),
            ("JS:wasm-function[3]-3-liftoff", "wasm-function[3]-3-liftoff", "", 0),
        ] {
            let (function, file) = (function.as_bytes(), file.as_bytes());
            assert_eq!(
                describe(name.as_bytes()),
                NamedFrame { frame: 0, language: Language::JavaScript, function, file, line }
            );
        }
        let stub = describe(b"Builtin:JSEntry");
        assert_eq!((stub.language, stub.function), (Language::Other, &b"Builtin:JSEntry"[..]));
    }
}
