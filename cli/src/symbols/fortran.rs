//! The names of the procedures in Fortran's modules, which gfortran links as `__MODULE_MOD_PROCEDURE`.

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// `grid::refine` for `__grid_MOD_refine`.
pub(crate) fn source_name(symbol: &str) -> Option<String> {
    let (module, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    is_identifier(module).then(|| format!("{module}::{procedure}"))
}

/// The reverse of [`source_name`], for patterns that were written against the linker's name.
pub(crate) fn linker_name(function: &str, file: Option<&str>) -> Option<String> {
    let (module, procedure) = function.split_once("::").filter(|_| !file.is_some_and(|file| file.ends_with(".rs")))?;
    (is_identifier(module) && is_identifier(procedure)).then(|| format!("__{module}_MOD_{procedure}"))
}
