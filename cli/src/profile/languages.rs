//! The language of a frame. Interpreted and generated code lies in no file, so a module stands in for each language.

use super::tree::{Frame, Module};
use track_format::named_frame::Language;

/// The name that scripts know a language by.
pub(crate) fn language_name(language: Language) -> Option<&'static str> {
    match language {
        Language::Python => Some("python"),
        Language::JavaScript => Some("javascript"),
        Language::Java => Some("java"),
        _ => None,
    }
}

impl Module {
    /// The module that stands in for a language, such as `[python]`.
    pub(crate) fn of_language(language: Language) -> Self {
        let name = format!("[{}]", language_name(language).unwrap_or("generated"));
        Self { path: name.clone().into(), name, build_id: Vec::new() }
    }

    /// The language that it stands in for, if it is no file.
    pub(crate) fn language(&self) -> Option<Language> {
        match self.path.to_str()? {
            "[python]" => Some(Language::Python),
            "[javascript]" => Some(Language::JavaScript),
            "[java]" => Some(Language::Java),
            "[generated]" => Some(Language::Other),
            _ => None,
        }
    }
}

impl Frame {
    /// Its language, unless it is compiled code.
    pub(crate) fn language(&self) -> Option<Language> {
        self.module.as_ref()?.language()
    }
}
