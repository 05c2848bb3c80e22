//! Tells which crate Rust code is of.

use super::shorten;

/// The published crate that a source file is of: one in a folder `NAME-VERSION` or `vendor/NAME`.
pub(crate) fn crate_of_source(file: &str) -> Option<String> {
    let (package, _) = file.strip_suffix(".rs")?.rsplit_once("/src/")?;
    let (parent, folder) = package.rsplit_once('/').unwrap_or(("", package));
    let is_version = |text: &str| text.split_once('.').is_some_and(|(major, _)| major.parse::<u32>().is_ok());
    let versioned = folder.match_indices('-').find(|&(at, _)| is_version(&folder[at + 1..]));
    let name = versioned.map(|(at, _)| &folder[..at]).or(parent.ends_with("vendor").then_some(folder))?;
    Some(name.replace('-', "_"))
}

/// The crate that a function is in; for `<Type as Trait>::f`, those of the type and the trait. Names of C and C++
/// have none.
pub(crate) fn crates_of_function(function: &str) -> Vec<String> {
    let name = shorten::parse(function);
    if name.had_parameters {
        return Vec::new();
    }
    let (paths, most) = match name.path.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        Some((implementation, _)) => (implementation, usize::MAX),
        None => (&*name.path, 1),
    };
    let paths = paths.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').take(most);
    paths.filter_map(|path| Some(path.split_once("::")?.0.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_tells_only_a_published_crate() {
        for (file, name) in [
            ("/h/registry/src/index-19/sha-1-0.9.8/src/lib.rs", Some("sha_1")),
            ("/h/registry/src/index-19/toml-1.0.0-beta.2/src/de/mod.rs", Some("toml")),
            ("/p/vendor/bytes/src/bytes.rs", Some("bytes")),
            ("/p/bytes/src/lib.rs", None),
            ("/p/zlib-1.3/src/inflate.c", None),
        ] {
            assert_eq!(crate_of_source(file).as_deref(), name, "{file}");
        }
    }

    #[test]
    fn a_function_tells_the_crates_of_its_type_and_trait() {
        for (function, crates) in [
            ("app::load::{{closure}}", &["app"][..]),
            ("<&mut json::de::Reader<app::File> as serde::Deserializer>::any", &["json", "serde"]),
            ("json::de::<impl serde::Deserialize for json::Value>::deserialize", &["json"]),
            ("app::load(int)", &[]),
            ("main", &[]),
        ] {
            assert_eq!(crates_of_function(function), crates, "{function}");
        }
    }
}
