//! Cuts a demangled name down to its scopes and the function's own name.

use super::alternatives::{SEPARATOR, alternatives};

const ANONYMOUS: &str = "(anonymous namespace)";
const DECLTYPE: &str = "decltype (";

/// What may follow `operator`. Longer signs stand before those that they begin with.
#[rustfmt::skip]
const OPERATORS: &[&str] = &[
    " new[]", " delete[]", "()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "==", "!=", "&&", "||",
    "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "~",
    "!", "=", ",",
];

/// Drops template arguments, parameter lists, return types and ABI tags. What cannot be parsed is kept whole.
pub fn shorten(name: &str) -> String {
    if !name.contains(SEPARATOR) {
        return parse(name).path;
    }
    let mut paths = Vec::new();
    for path in alternatives(name).map(|name| parse(name).path) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths.join(SEPARATOR)
}

/// A name cut down to its scopes and its own last part.
pub(super) struct Shortened {
    pub path: String,
    /// The whole name had a parameter list, which C++ names do, and C and Rust names never.
    pub had_parameters: bool,
}

pub(super) fn parse(name: &str) -> Shortened {
    let parsed = scan(name).filter(|short| !short.path.is_empty());
    parsed.unwrap_or_else(|| Shortened { path: name.into(), had_parameters: false })
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn scan(mut rest: &str) -> Option<Shortened> {
    let mut path = String::new();
    let mut had_parameters = false;
    // The spaces in `operator unsigned long` do not end a return type.
    let mut in_operator = false;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            'o' if !path.ends_with(is_word) && operator_length(rest).is_some() => {
                length = operator_length(rest)?;
                path += &rest[..length];
                in_operator = true;
            }
            '(' if rest.starts_with(ANONYMOUS) => {
                length = ANONYMOUS.len();
                path += ANONYMOUS;
            }
            // Go's `main.(*Cache).Put` and Java's `Cache.<init>`.
            '(' | '<' if path.ends_with('.') && !path.ends_with("...") => {
                length = group_length(rest)?;
                path += &rest[..length];
            }
            'd' if path.is_empty() && rest.starts_with(DECLTYPE) => {
                length = DECLTYPE.len() - 1 + group_length(&rest[DECLTYPE.len() - 1..])?;
            }
            // The name of a function that returns a function pointer stands inside its return type.
            '(' if path.is_empty() => length = rest.len() - rest[1..].trim_start_matches(['*', '&']).len(),
            ')' => break,
            '(' => {
                length = rest.len() - after_qualifiers(&rest[group_length(rest)?..]).len();
                had_parameters = true;
                in_operator = false;
            }
            '<' if path.is_empty() || rest.starts_with("<impl ") && path.ends_with("::") => {
                length = group_length(rest)?;
                path += &without_arguments(&rest[..length])?;
            }
            '<' | '[' => {
                length = group_length(rest)?;
                path.truncate(path.strip_suffix("::").unwrap_or(&path).len());
            }
            '{' => {
                length = group_length(rest)?;
                path += &without_arguments(&rest[..length])?;
            }
            ' ' if in_operator && rest[1..].starts_with('<') => {}
            ' ' if !in_operator => path.clear(),
            _ => path.push(next),
        }
        rest = &rest[length..];
    }
    Some(Shortened { path, had_parameters })
}

/// The length of `operator` with its sign, if `text` starts so. A word after it is left to the caller.
fn operator_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator")?;
    let sign = match OPERATORS.iter().find(|&sign| rest.starts_with(sign)) {
        // `operator<` with template arguments.
        Some(&"<<") if rest[2..].starts_with(is_word) => "<",
        Some(sign) => sign,
        None if rest.starts_with([' ', '"']) => "",
        None => return None,
    };
    Some("operator".len() + sign.len())
}

/// Skips the qualifiers that follow a parameter list, such as ` const`.
fn after_qualifiers(mut text: &str) -> &str {
    loop {
        let stripped =
            [" const", " volatile", " restrict", " &&", " &"].iter().find_map(|word| text.strip_prefix(word));
        match stripped.filter(|rest| !rest.starts_with(is_word)) {
            Some(rest) => text = rest,
            None if text.starts_with(" [") => return "",
            None => return text,
        }
    }
}

/// The length of the bracketed group that starts `text`.
fn group_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut angles = 0_usize;
    let mut others = 0_usize;
    let mut at = 0;
    loop {
        let previous = bytes[..at].last().copied();
        match *bytes.get(at)? {
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others = others.checked_sub(1)?,
            // Inside other brackets an angle may be a comparison, and need not be counted.
            _ if others > 0 => {}
            b'o' if !previous.is_some_and(|byte| is_word(byte.into())) => {
                at += operator_length(&text[at..]).map_or(0, |length| length - 1);
            }
            b'<' if at == 0 || !is_comparison(&bytes[at..], previous) => angles += 1,
            b'>' if previous != Some(b'-') && !bytes[at..].starts_with(b">=") => angles = angles.checked_sub(1)?,
            _ => {}
        }
        at += 1;
        if angles + others == 0 {
            return Some(at);
        }
    }
}

/// Whether the `<` that starts `from_angle` is an operator and no bracket. The demangler writes `(a)<(b)` and
/// `(a)<<(b)`.
fn is_comparison(from_angle: &[u8], previous: Option<u8>) -> bool {
    matches!(previous, Some(b')' | b'<'))
        && [&b"<("[..], b"<<(", b"<=("].iter().any(|sign| from_angle.starts_with(sign))
}

/// Drops each `<...>` and `(...)` that follows a word, as in `<Vec<T> as Clone>` and `{lambda(int)#1}`.
fn without_arguments(mut rest: &str) -> Option<String> {
    let mut kept = String::new();
    while let Some(next) = rest.chars().next() {
        if matches!(next, '<' | '(') && kept.ends_with(is_word) {
            rest = &rest[group_length(rest)?..];
        } else {
            kept.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_the_path_is_left() {
        for (whole, short) in [
            ("main", "main"),
            ("void std::vector<int, std::allocator<int> >::_M_insert<int>(int*, int&&)", "std::vector::_M_insert"),
            ("std::map<int, int> const& app::load[abi:cxx11]<int>(std::string) const &", "app::load"),
            ("unsigned long (anonymous namespace)::size<3>(int (*)(char))", "(anonymous namespace)::size"),
            ("bool operator< <int>(A<int>, A<int>)", "operator<"),
            ("bool operator<<int>(A<int>, A<int>)", "operator<"),
            ("std::ostream& app::operator<< <char>(std::ostream&)", "app::operator<<"),
            ("A<int>::operator->() const", "A::operator->"),
            ("A::operator unsigned long() const", "A::operator unsigned long"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("operator new(unsigned long, std::nothrow_t const&)", "operator new"),
            ("my_operator<int>::operators(int)", "my_operator::operators"),
            ("f(int) const::{lambda(A<int>)#2}::operator()(A<int>) const", "f::{lambda#2}::operator()"),
            ("std::enable_if<(N)<(3), void>::type f<&A::operator> >(int)", "f"),
            ("decltype (({parm#1}.size)()) size<A>(A&)", "size"),
            ("void (*handler<int>(int))(char)", "handler"),
            ("grow(int) [clone .cold]", "grow"),
            ("<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", "<alloc::vec::Vec as core::clone::Clone>::clone"),
            ("alloc::raw_vec::RawVec<T,A>::grow_one", "alloc::raw_vec::RawVec::grow_one"),
            ("<app::Tree<u8>>::map::<fn(u8) -> u8>::{closure#0}", "<app::Tree>::map::{closure#0}"),
            ("alloc::slice::<impl [T]>::to_vec", "alloc::slice::<impl [T]>::to_vec"),
            ("app::main::{{closure}}", "app::main::{{closure}}"),
            ("int* a<int>(int) or int* a<long>(long) or b()", "a or b"),
            ("[vdso]", "[vdso]"),
            ("broken<(", "broken<("),
        ] {
            assert_eq!(shorten(whole), short);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_stays_a_name(name in r"(operator| const|::|[<>(){}\[\] *&=é-]|ab){1,24}") {
            let short = shorten(&name);
            prop_assert!(!short.is_empty() && short.len() <= name.len());
        }
    }
}
