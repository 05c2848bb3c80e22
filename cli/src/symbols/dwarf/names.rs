//! Gives a function's DWARF entry its full name.
//!
//! GCC gives no linkage name to C++ functions with internal linkage, which include lambdas and every template that
//! is used with one. Their names are spelled out from scopes and parameter types, the same whether inlined or not.

use super::sections::DwarfSlice;
use super::units::{Unit, Units};
use crate::symbols::demangle::{MAX_NAME_BYTES, coroutine_of, demangle, demangle_roughly, truncated_name};
use crate::symbols::shorten::shorten;
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, UnitOffset};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// No more references than this are followed in a row, since they can form cycles in a damaged file.
const MAX_REFERENCE_CHAIN: usize = 16;
const MAX_STEPS_PER_NAME: usize = 500;

/// GCC's spellings of built-in types, and the demangler's.
const TYPE_SPELLINGS: &[(&str, &str)] = &[
    ("long int", "long"),
    ("long unsigned int", "unsigned long"),
    ("long long int", "long long"),
    ("long long unsigned int", "unsigned long long"),
    ("short int", "short"),
    ("short unsigned int", "unsigned short"),
];

/// A debugging information entry, with what is needed to follow its references.
#[derive(Clone)]
struct Die<'u, 'a> {
    units: &'u Units<'a>,
    unit: Rc<Unit<'a>>,
    data: DebuggingInformationEntry<DwarfSlice<'a>>,
}

impl<'u, 'a> Die<'u, 'a> {
    fn read(units: &'u Units<'a>, (unit, offset): (Rc<Unit<'a>>, UnitOffset)) -> Option<Self> {
        let data = unit.parsed.entry(offset).ok()?;
        Some(Self { units, unit, data })
    }

    fn text(&self, name: DwAt) -> Option<&'a [u8]> {
        Some(self.unit.reader(self.units).attr_string(self.data.attr_value(name)?).ok()?.slice())
    }

    fn flag(&self, name: DwAt) -> bool {
        self.data.attr_value(name) == Some(AttributeValue::Flag(true))
    }

    fn follow(&self, name: DwAt) -> Option<Self> {
        match self.data.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Self::read(self.units, (self.unit.clone(), offset)),
            AttributeValue::DebugInfoRef(offset) => Self::read(self.units, self.units.resolve_reference(offset)?),
            AttributeValue::DebugInfoRefSup(offset) => {
                let supplement = self.units.supplement.as_deref()?;
                Self::read(supplement, supplement.resolve_reference(offset)?)
            }
            _ => None,
        }
    }

    /// Returns this entry, then each that it completes. The last is the declaration, which lies in the right scope.
    fn origins(&self) -> Vec<Self> {
        let next = |entry: &Self| {
            entry.follow(gimli::DW_AT_abstract_origin).or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), next).take(MAX_REFERENCE_CHAIN).collect()
    }

    fn parent(&self) -> Option<Self> {
        Self::read(self.units, (self.unit.clone(), self.unit.scope_tree().parent(self.data.offset())?))
    }

    /// A function's parameters, with those of a template's parameter pack.
    fn parameters(&self) -> Vec<Self> {
        let mut parameters = Vec::new();
        let Ok(mut cursor) = self.unit.parsed.entries_at_offset(self.data.offset()) else { return parameters };
        let Ok(Some(top)) = cursor.next_dfs().map(|top| top.map(|top| top.depth())) else { return parameters };
        let mut in_pack = false;
        while let Ok(Some(data)) = cursor.next_dfs()
            && data.depth() > top
        {
            let is_child = data.depth() == top + 1;
            if is_child {
                in_pack = data.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
            }
            if (is_child || in_pack)
                && matches!(data.tag(), gimli::DW_TAG_formal_parameter | gimli::DW_TAG_unspecified_parameters)
            {
                parameters.push(Self { units: self.units, unit: self.unit.clone(), data: data.clone() });
            }
        }
        parameters
    }
}

fn first_text<'a>(origins: &[Die<'_, 'a>], name: DwAt) -> Option<&'a [u8]> {
    origins.iter().find_map(|entry| entry.text(name))
}

fn demangled(origins: &[Die<'_, '_>]) -> Option<Arc<str>> {
    linkage_name(origins).and_then(demangle).or_else(|| coroutine_name(origins))
}

/// The name of the coroutine that a function is the body of. GCC passes the body a frame whose type is named after it.
fn coroutine_name(origins: &[Die<'_, '_>]) -> Option<Arc<str>> {
    let [frame] = &origins.last()?.parameters()[..] else { return None };
    let name = unqualified_type(frame)?.follow(gimli::DW_AT_type)?.text(gimli::DW_AT_name)?;
    coroutine_of(str::from_utf8(name).ok()?)
}

fn linkage_name<'a>(origins: &[Die<'_, 'a>]) -> Option<&'a [u8]> {
    first_text(origins, gimli::DW_AT_linkage_name).or_else(|| first_text(origins, gimli::DW_AT_MIPS_linkage_name))
}

fn is_cpp(unit: &Unit<'_>) -> Option<bool> {
    let root = unit.parsed.entry(unit.parsed.header.root_offset()).ok()?;
    let AttributeValue::Language(language) = root.attr_value(gimli::DW_AT_language)? else { return None };
    Some(language.static_string().is_some_and(|name| name.contains("C_plus_plus")))
}

/// The function names of one unit, each worked out once.
pub struct FunctionNames<'u, 'a> {
    units: &'u Units<'a>,
    unit: Rc<Unit<'a>>,
    known: HashMap<UnitOffset, Option<Arc<str>>>,
}

impl<'u, 'a> FunctionNames<'u, 'a> {
    pub fn new(units: &'u Units<'a>, unit: Rc<Unit<'a>>) -> Self {
        Self { units, unit, known: HashMap::new() }
    }

    pub fn of(&mut self, offset: UnitOffset) -> Option<Arc<str>> {
        let name = || function_name(&Die::read(self.units, (self.unit.clone(), offset))?);
        self.known.entry(offset).or_insert_with(name).clone()
    }

    /// The name of the function that a call site's entry refers to.
    pub fn of_callee(&self, call_site: UnitOffset) -> Option<Arc<str>> {
        let call = Die::read(self.units, (self.unit.clone(), call_site))?;
        function_name(&call.follow(gimli::DW_AT_call_origin).or_else(|| call.follow(gimli::DW_AT_abstract_origin))?)
    }

    /// A function's name without scopes or template arguments, which is quick to read.
    pub fn bare(&self, offset: UnitOffset) -> Option<String> {
        let name = first_text(&Die::read(self.units, (self.unit.clone(), offset))?.origins(), gimli::DW_AT_name)?;
        Some(shorten(&String::from_utf8_lossy(name)))
    }

    /// An attribute of an entry, or of one in the same unit that it completes.
    pub fn attribute(&self, offset: UnitOffset, name: DwAt) -> Option<AttributeValue<DwarfSlice<'a>>> {
        let origins = Die::read(self.units, (self.unit.clone(), offset))?.origins();
        origins.iter().take_while(|it| Rc::ptr_eq(&it.unit, &self.unit)).find_map(|it| it.data.attr_value(name))
    }
}

fn function_name(entry: &Die<'_, '_>) -> Option<Arc<str>> {
    let origins = entry.origins();
    demangled(&origins).or_else(|| {
        let name = first_text(&origins, gimli::DW_AT_name).or_else(|| linkage_name(&origins))?;
        // After link-time optimisation, only the declaration's unit knows the language.
        if origins.iter().rev().find_map(|entry| is_cpp(&entry.unit)) != Some(true) {
            return Some(truncated_name(&String::from_utf8_lossy(name)));
        }
        // Minimal debug information has no scopes to spell a name from.
        if let Some(symbol) = linkage_name(&origins)
            && !origins.iter().any(|entry| entry.unit.scope_tree().has_types)
            && let Some(name) = demangle_roughly(symbol)
        {
            return Some(name);
        }
        let mut writer = CppNameWriter { text: String::new(), steps: MAX_STEPS_PER_NAME };
        writer.function(&origins);
        Some(truncated_name(&writer.text)).filter(|name| !name.is_empty())
    })
}

/// Writes C++ names in the demangler's style. Its methods return `None` when they give up, and leave what they have
/// written.
struct CppNameWriter {
    text: String,
    /// The number of types and scopes that may still be visited.
    steps: usize,
}

impl CppNameWriter {
    fn step(&mut self) -> Option<()> {
        self.steps = self.steps.checked_sub(1).filter(|_| self.text.len() < MAX_NAME_BYTES)?;
        Some(())
    }

    fn function(&mut self, origins: &[Die<'_, '_>]) -> Option<()> {
        let declaration = origins.last()?;
        let name = String::from_utf8_lossy(first_text(origins, gimli::DW_AT_name)?);
        let parent = declaration.parent();
        let is_member = parent.as_ref().is_some_and(|parent| parent.data.tag() != gimli::DW_TAG_namespace);
        let is_external = origins.iter().any(|entry| entry.flag(gimli::DW_AT_external));
        // An external function that needs no linkage name is `extern "C"`, or `main`.
        let is_c = is_external && !is_member && !name.ends_with('>') && linkage_name(origins).is_none();
        if is_c || name.starts_with("_GLOBAL__") {
            self.text += &name;
            return Some(());
        }
        self.scope(parent, name.starts_with("operator()"));
        self.text += &name;
        if origins.iter().any(|entry| entry.unit.scope_tree().has_types) {
            self.parameter_list(declaration);
        }
        Some(())
    }

    /// Writes `scope::`. An unnamed class around a call operator is a lambda.
    fn scope(&mut self, scope: Option<Die<'_, '_>>, has_call_operator: bool) -> Option<()> {
        let scope = scope?;
        self.step()?;
        let origins = scope.origins();
        if scope.data.tag() != gimli::DW_TAG_subprogram {
            self.qualified(&origins, if has_call_operator { "{lambda}" } else { "{unnamed type}" });
        } else if let Some(name) = demangled(&origins) {
            self.text += &name;
        } else {
            self.function(&origins)?;
        }
        self.text += "::";
        Some(())
    }

    /// Writes a type or a namespace with its scopes. `unnamed` stands for a type that has no name.
    fn qualified(&mut self, origins: &[Die<'_, '_>], unnamed: &str) -> Option<()> {
        let declaration = origins.last()?;
        self.scope(declaration.parent(), false);
        let name = first_text(origins, gimli::DW_AT_name).map(String::from_utf8_lossy);
        self.text += match name.as_deref() {
            Some(name) => TYPE_SPELLINGS.iter().find(|(gcc, _)| *gcc == name).map_or(name, |(_, usual)| usual),
            None if declaration.data.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)",
            None => unnamed,
        };
        Some(())
    }

    fn parameter_list(&mut self, function: &Die<'_, '_>) {
        let (hidden, written): (Vec<_>, Vec<_>) =
            function.parameters().into_iter().partition(|parameter| parameter.flag(gimli::DW_AT_artificial));
        self.text.push('(');
        for (position, parameter) in written.iter().enumerate() {
            if position > 0 {
                self.text += ", ";
            }
            if parameter.data.tag() == gimli::DW_TAG_unspecified_parameters {
                self.text += "...";
            } else {
                self.type_name(unqualified_type(parameter));
            }
        }
        self.text.push(')');
        let object = hidden.first().and_then(unqualified_type).and_then(|this| this.follow(gimli::DW_AT_type));
        if object.is_some_and(|object| object.data.tag() == gimli::DW_TAG_const_type) {
            self.text += " const";
        }
    }

    fn type_name(&mut self, entry: Option<Die<'_, '_>>) -> Option<()> {
        self.step()?;
        let Some(entry) = entry else {
            self.text += "void";
            return Some(());
        };
        let inner = entry.follow(gimli::DW_AT_type);
        let is_unnamed_class = |inner: &Die<'_, '_>| {
            inner.text(gimli::DW_AT_name).is_none() && inner.data.tag() == gimli::DW_TAG_structure_type
        };
        let suffix = match entry.data.tag() {
            gimli::DW_TAG_pointer_type if inner.as_ref().is_some_and(is_function_type) => "",
            gimli::DW_TAG_pointer_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_array_type => " []",
            gimli::DW_TAG_ptr_to_member_type => " ::*",
            gimli::DW_TAG_subroutine_type => " (*)",
            gimli::DW_TAG_restrict_type => "",
            gimli::DW_TAG_typedef if !inner.as_ref().is_some_and(is_unnamed_class) => "",
            _ => return self.qualified(&entry.origins(), "{unnamed type}"),
        };
        self.type_name(inner);
        self.text += suffix;
        if is_function_type(&entry) {
            self.parameter_list(&entry);
        }
        Some(())
    }
}

fn is_function_type(entry: &Die<'_, '_>) -> bool {
    entry.data.tag() == gimli::DW_TAG_subroutine_type
}

/// A parameter's type without its own `const` or `volatile`, which is no part of the function's signature.
fn unqualified_type<'u, 'a>(parameter: &Die<'u, 'a>) -> Option<Die<'u, 'a>> {
    std::iter::successors(parameter.follow(gimli::DW_AT_type), |entry| entry.follow(gimli::DW_AT_type))
        .take(MAX_REFERENCE_CHAIN)
        .find(|entry| !matches!(entry.data.tag(), gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type))
}
