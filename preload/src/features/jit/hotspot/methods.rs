//! Reading the names of methods. Any address here may be wrong, and then leads to no name.

use super::layout::{Layout, Place, ScopeLayout};
use track_format::image::Memory;
use track_format::named_frame::{Language, NamedFrame};
use track_format::note::MAX_TEXT;

/// More than the compilers ever inline.
const DEEPEST_INLINING: usize = 128;

/// A method, or one of the JVM's stubs.
pub struct Method {
    language: Language,
    function: Vec<u8>,
    file: Vec<u8>,
}

impl Method {
    pub fn as_frame(&self) -> NamedFrame<'_> {
        NamedFrame { frame: 0, language: self.language, function: &self.function, file: &self.file, line: 0 }
    }
}

fn field(memory: &impl Memory, object: u64, offset: u64, bytes: usize) -> Option<u64> {
    memory.number(object.checked_add(offset)?, bytes)
}

fn part(memory: &impl Memory, blob: u64, place: Place) -> Option<u64> {
    let start = place.pointer.map_or(Some(blob), |at| field(memory, blob, at, 8))?;
    start.checked_add(place.distance.map_or(Some(0), |at| field(memory, blob, at, 4))?)
}

pub fn describe_method(layout: &Layout, method: u64, memory: &impl Memory) -> Option<Method> {
    let text = |symbol: u64| {
        let mut text = vec![0; (field(memory, symbol, layout.symbol_length, 2)? as usize).min(MAX_TEXT / 2 - 1)];
        memory.read(symbol.checked_add(layout.symbol_text)?, &mut text)?;
        (!text.is_empty() && !text.contains(&0)).then_some(text)
    };
    let constant = field(memory, method, layout.const_method, 8)?;
    let pool = field(memory, constant, layout.constant_pool, 8)?;
    // Older releases keep a flag in the lowest bit.
    let pooled = |index: u64| text(field(memory, pool, layout.pool_header_bytes + 8 * index, 8)? & !1);
    let class = text(field(memory, field(memory, pool, layout.pool_class, 8)?, layout.class_name, 8)?)?;
    let mut function: Vec<_> = lasting_name(&class).iter().map(|&it| if it == b'/' { b'.' } else { it }).collect();
    function.push(b'.');
    function.extend(pooled(field(memory, constant, layout.name_index, 2)?)?);
    let source = layout.source_index.and_then(|at| field(memory, pool, at, 2)).filter(|&index| index != 0);
    let package = &class[..class.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let file = source.and_then(pooled).map_or_else(Vec::new, |file| [package, &file].concat());
    Some(Method { language: Language::Java, function, file })
}

/// Leaves out of a generated class's name the address and the count, which differ from run to run.
fn lasting_name(class: &[u8]) -> &[u8] {
    let find = |part: &[u8]| class.windows(part.len()).position(|window| window == part);
    let end = find(b"$$Lambda").map(|at| at + b"$$Lambda".len()).or_else(|| find(b"+0x"));
    &class[..end.unwrap_or(class.len())]
}

/// Gives the methods that a return address in a blob is in, outermost first, or the stub's name.
pub fn describe_blob(layout: &Layout, blob: u64, returns_to: u64, memory: &impl Memory) -> Option<Vec<Method>> {
    let name: Vec<_> = memory.text(field(memory, blob, layout.blob_name, 8)?).take(64).collect();
    if !name.ends_with(b"nmethod") {
        // As in `StubRoutines (1)`, whose ending would be taken for a function's parameters.
        let words = name.split(|&byte| byte == b'(').next()?.trim_ascii();
        let function = words.iter().map(|&byte| if byte == b' ' { b'_' } else { byte }).collect();
        return Some(vec![Method { language: Language::Other, function, file: Vec::new() }]);
    }
    let own = field(memory, blob, layout.blob_method, 8)?;
    let inlined = layout.scopes.as_ref().and_then(|scopes| {
        let scope = scope_of_call(scopes, blob, returns_to, memory)?;
        // Only the right encoding comes to an end, and at the blob's own method.
        let methods_by =
            |zeros| methods_of_scope(scopes, blob, scope, zeros, memory).filter(|it| it.last() == Some(&own));
        methods_by(0).or_else(|| methods_by(1))
    });
    inlined.unwrap_or(vec![own]).iter().rev().map(|&method| describe_method(layout, method, memory)).collect()
}

/// Searches a compiled method's sorted list of calls.
fn scope_of_call(layout: &ScopeLayout, blob: u64, returns_to: u64, memory: &impl Memory) -> Option<u64> {
    let wanted = returns_to.checked_sub(part(memory, blob, layout.code)?)? as i32;
    let (first, end) = (part(memory, blob, layout.calls)?, part(memory, blob, layout.calls_end)?);
    let mut candidates = 0..end.checked_sub(first)? / layout.call_bytes;
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        let call = first + middle * layout.call_bytes;
        match (field(memory, call, layout.call_offset, 4)? as i32).cmp(&wanted) {
            std::cmp::Ordering::Less => candidates.start = middle + 1,
            std::cmp::Ordering::Greater => candidates.end = middle,
            std::cmp::Ordering::Equal => return field(memory, call, layout.call_scope, 4),
        }
    }
    None
}

/// Gives the methods of a scope and of its callers, innermost first. A scope starts with its caller's position and the
/// number of its method.
fn methods_of_scope(
    layout: &ScopeLayout,
    blob: u64,
    mut scope: u64,
    zeros: u64,
    memory: &impl Memory,
) -> Option<Vec<u64>> {
    let scopes = part(memory, blob, layout.scopes)?;
    let metadata = part(memory, blob, layout.metadata)?;
    let mut methods = Vec::new();
    while scope != 0 && methods.len() < DEEPEST_INLINING {
        let mut bytes = (scope..).map_while(|at| field(memory, scopes, at, 1));
        scope = packed_number(&mut bytes, zeros)?;
        methods.push(field(memory, metadata, 8 * packed_number(&mut bytes, zeros)?.checked_sub(1)?, 8)?);
    }
    (scope == 0).then_some(methods)
}

/// Reads a number of up to five digits in base 64, lowest first, which a byte below 192 ends. Since Java 20 no byte is 0,
/// and each is 1 more than its digit: that is `zeros`.
fn packed_number(bytes: &mut impl Iterator<Item = u64>, zeros: u64) -> Option<u64> {
    let mut number = 0;
    for place in 0..5 {
        let byte = bytes.next()?;
        number += byte.checked_sub(zeros)? << (6 * place);
        if byte < 192 {
            break;
        }
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_both_encodings() {
        let read = |bytes: &[u64], zeros| packed_number(&mut bytes.iter().copied(), zeros);
        assert_eq!([read(&[191, 9], 0), read(&[192, 0], 0), read(&[200, 2], 0)], [Some(191), Some(192), Some(328)]);
        assert_eq!([read(&[191, 9], 1), read(&[192, 1], 1), read(&[0], 1)], [Some(190), Some(191), None]);
    }

    #[test]
    fn generated_classes_have_the_same_name_in_every_run() {
        assert_eq!(lasting_name(b"a/B$$Lambda$14+0x0000000800c03000"), b"a/B$$Lambda");
        assert_eq!(lasting_name(b"java/lang/invoke/LambdaForm$MH+0x00007f"), b"java/lang/invoke/LambdaForm$MH");
        assert_eq!(lasting_name(b"a/B$C"), b"a/B$C");
    }
}
