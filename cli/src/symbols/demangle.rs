//! Turns linker symbols into the names that the source uses.

use super::constraints;
use super::shorten::shorten;
use cpp_demangle::{DemangleOptions, ParseOptions};
use std::fmt::{self, Write};
use std::sync::Arc;

/// The stack that a thread needs to demangle, which recurses deeply on long template names.
pub const STACK_BYTES: usize = 32 << 20;

/// Names and paths are cut to this many bytes. A short symbol can expand without bound.
pub const MAX_NAME_BYTES: usize = 64 << 10;
const MAX_NESTING: u32 = 512;

/// What compilers append to the copies and pieces that they make of a function.
const CLONE_SUFFIXES: &[&str] =
    &["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part", "specialized", "__part", "__uniq"];

/// What compilers append to the functions that they split a coroutine into.
const COROUTINE_SUFFIXES: &[&str] = &[".actor", ".cleanup", ".destroy", ".resume"];

/// What GCC appends to a coroutine's symbol to name the type of its frame.
const FRAME_SUFFIX: &str = ".Frame";

/// Whether a symbol is in the mangling of C++ or of Rust.
pub fn is_mangled(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z") || (symbol.starts_with(b"_R") && symbol.get(2).is_some_and(|next| b"NIC".contains(next)))
}

/// The name to show for a symbol: demangled if it can be, and otherwise as it is.
pub fn display_name(symbol: &[u8]) -> Arc<str> {
    let as_it_is = || truncated_name(without_clone_suffix(&String::from_utf8_lossy(symbol)));
    demangle(symbol).or_else(|| demangle_roughly(symbol)).unwrap_or_else(as_it_is)
}

/// Demangles as much as can be trusted of a C++ symbol that [`demangle`] cannot read.
pub fn demangle_roughly(symbol: &[u8]) -> Option<Arc<str>> {
    const MAX_CLAUSES: usize = 8;
    const MAX_OPEN_GROUPS: usize = 3;
    without_signature(symbol).or_else(|| {
        let rewritten = constraints::rewrite(str::from_utf8(symbol).ok().filter(|_| symbol.starts_with(b"_Z"))?)?;
        let before_clause = |&at: &usize| {
            let cut = |groups| rewritten.symbol[..at].to_owned() + &"E".repeat(groups);
            (1..=MAX_OPEN_GROUPS).find_map(|groups| without_signature(cut(groups).as_bytes()))
        };
        let name = without_signature(rewritten.symbol.as_bytes())
            .or_else(|| rewritten.clauses.iter().take(MAX_CLAUSES).find_map(before_clause))?;
        Some(if rewritten.exact { name } else { (shorten(&name) + "(...)").into() })
    })
}

/// The name of the coroutine whose frame GCC gives a type of this name.
pub fn coroutine_of(frame_type: &str) -> Option<Arc<str>> {
    let symbol = frame_type.strip_suffix(FRAME_SUFFIX).filter(|symbol| !symbol.is_empty())?;
    Some(display_name(symbol.as_bytes()))
}

/// The symbol of the coroutine that a symbol is a part of, or else the symbol itself.
fn whole_coroutine(symbol: &str) -> &str {
    let Some(stem) = COROUTINE_SUFFIXES.iter().find_map(|suffix| symbol.strip_suffix(suffix)) else { return symbol };
    let Some(before) = stem.strip_suffix(FRAME_SUFFIX) else { return stem };
    // The frame's type is the last identifier, so its length stands before it.
    let is_start = |&at: &usize| before[..at].ends_with(&(stem.len() - at).to_string());
    before.rmatch_indices("_Z").map(|(at, _)| at).find(is_start).map_or(stem, |at| &before[at..])
}

/// Demangles only a C++ function's name. The demangler does not know every expression that a return type can hold, but
/// can still read the name before it.
fn without_signature(symbol: &[u8]) -> Option<Arc<str>> {
    let (parsed, _) = cpp_demangle::Symbol::with_tail(symbol.starts_with(b"_Z").then_some(symbol)?).ok()?;
    let mut name = BoundedString(String::new());
    parsed.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some((name.0 + "(...)").into())
}

/// Demangles a symbol of C++ or Rust. Any other, and one that is damaged or too long, gives `None`.
pub fn demangle(symbol: &[u8]) -> Option<Arc<str>> {
    let symbol = without_clone_suffix(str::from_utf8(symbol).ok().filter(|_| is_mangled(symbol))?);
    let mut name = BoundedString(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}").ok()?;
    } else {
        let symbol = whole_coroutine(symbol);
        let rewritten = || constraints::rewrite(symbol).filter(|it| it.exact && it.symbol != symbol);
        name = demangle_cpp(symbol).or_else(|| demangle_cpp(&rewritten()?.symbol))?;
    }
    Some(name.0.into())
}

fn demangle_cpp(symbol: &str) -> Option<BoundedString> {
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let parsed = cpp_demangle::Symbol::new_with_options(symbol.as_bytes(), &parsing).ok()?;
    let mut name = BoundedString(String::new());
    parsed.structured_demangle(&mut name, &DemangleOptions::new().recursion_limit(MAX_NESTING)).ok()?;
    Some(name)
}

/// A name or a path, cut to [`MAX_NAME_BYTES`].
pub fn truncated_name(text: &str) -> Arc<str> {
    text[..text.floor_char_boundary(MAX_NAME_BYTES)].into()
}

fn without_clone_suffix(symbol: &str) -> &str {
    let starts_suffix = |&at: &usize| {
        // Rust's older mangling writes `::` as two dots.
        at > 0 && !symbol[..at].ends_with('.') && symbol[at + 1..].split('.').next().is_some_and(is_clone_mark)
    };
    symbol.match_indices('.').map(|(at, _)| at).find(starts_suffix).map_or(symbol, |at| &symbol[..at])
}

fn is_clone_mark(word: &str) -> bool {
    CLONE_SUFFIXES.contains(&word) || word.parse::<u64>().is_ok()
}

/// A string that fails the writer once it is longer than [`MAX_NAME_BYTES`].
struct BoundedString(String);

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_source_names() {
        for (symbol, name) in [
            ("f", "f"),
            ("grow.isra.0.cold", "grow"),
            ("runtime.mallocgc", "runtime.mallocgc"),
            ("_ZN2ns4growEi.constprop.0", "ns::grow(int)"),
            ("_Znwm", "operator new(unsigned long)"),
            ("_ZN3app4grow17h0123456789abcdefE.llvm.123", "app::grow"),
            ("_ZN24_$LT$app..part..Tree$GT$3new17h0123456789abcdefE", "<app::part::Tree>::new"),
            ("_RNvCs1234_3app4grow", "app::grow"),
            ("_ZN2wi3negIiEENS_1bIT_X??EE1rERKS2_", "wi::neg<int>(...)"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(&*display_name(symbol.as_bytes()), name);
        }
    }

    /// The symbols are clang 19's.
    #[test]
    fn constraints_are_left_out() {
        for (symbol, name) in [
            ("_ZN3app1fITnDaLi3EEEPiv", "int* app::f<3>()"),
            ("_ZN3app1cIiQ5SmallIT_EEEPS1_S1_", "int* app::c<int>(int)"),
            ("_ZN3app3BoxIiE3getEvQ5SmallIT_E", "app::Box<int>::get()"),
            ("_ZN3app3BoxIiE3putITkNS_5SmallEiEEvT_", "void app::Box<int>::put<int>(int)"),
            ("_Z4TkTyITk5SmalliEPT_S0_", "int* TkTy<int>(int)"),
            ("_ZN3app1aITkNSt3__18integralEiEEPT_S2_", "int* app::a<int>(int)"),
            ("_ZN3app1bITkNS_4PairIiEEiEEPT_S2_", "app::b(...)"),
            ("_ZN3app1dIiQrqXplLi1ELi1EEEEPT_v", "app::d<int>(...)"),
        ] {
            assert_eq!(&*display_name(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn the_parts_of_a_coroutine_have_its_name() {
        for (symbol, name) in [
            ("_ZN3app4coroEPZNS_4coroEiE20_ZN3app4coroEi.Frame.actor", "app::coro(int)"),
            ("_ZN3app1S3runEPZNKS0_3runElE22_ZNK3app1S3runEl.Frame.destroy.cold", "app::S::run(long) const"),
            ("_ZN3app4coroEi.resume", "app::coro(int)"),
            ("_ZN3app4coroEi.cleanup", "app::coro(int)"),
            ("main.destroy", "main.destroy"),
        ] {
            assert_eq!(&*display_name(symbol.as_bytes()), name);
        }
    }
}
