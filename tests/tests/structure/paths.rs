//! Finds the paths that a piece of code names. It reads tokens, so that a macro's body is code like any other.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use syn::UseTree;

/// A path's segments, such as `["crate", "trace", "Trace"]`.
pub type Segments = Vec<String>;

/// One leaf of a `use` tree.
pub struct Import {
    /// The name that it binds, which is `*` for a glob.
    pub name: String,
    pub path: Segments,
}

/// The paths in a piece of code.
#[derive(Default)]
pub struct Mentions {
    pub paths: Vec<Segments>,
    /// The `use` declarations inside functions and macros.
    pub imports: Vec<Import>,
}

/// Adds the leaves of a `use` tree that lies under `prefix`.
pub fn flatten(tree: &UseTree, prefix: &[String], imports: &mut Vec<Import>) {
    let extended = |ident: &syn::Ident| {
        let mut path = prefix.to_vec();
        if ident != "self" || path.is_empty() {
            path.push(ident.to_string());
        }
        path
    };
    match tree {
        UseTree::Path(step) => flatten(&step.tree, &extended(&step.ident), imports),
        UseTree::Name(leaf) => {
            let path = extended(&leaf.ident);
            imports.push(Import { name: path[path.len() - 1].clone(), path });
        }
        UseTree::Rename(leaf) => imports.push(Import { name: leaf.rename.to_string(), path: extended(&leaf.ident) }),
        UseTree::Glob(_) => imports.push(Import { name: "*".into(), path: prefix.to_vec() }),
        UseTree::Group(group) => {
            for tree in &group.items {
                flatten(tree, prefix, imports);
            }
        }
    }
}

impl Mentions {
    pub fn scan(&mut self, code: TokenStream) {
        let tokens: Vec<_> = code.into_iter().collect();
        let mut at = 0;
        while at < tokens.len() {
            let (before, rest) = tokens.split_at(at);
            at += match &rest[0] {
                TokenTree::Group(group) => {
                    self.scan(group.stream());
                    1
                }
                TokenTree::Ident(word) if word == "use" => self.scan_use(rest),
                TokenTree::Ident(word) if word == "crate" || may_start_path(before) => self.scan_path(rest),
                _ => 1,
            };
        }
    }

    /// Returns how many tokens it took. A declaration with a macro's variables in it is left to be read as paths.
    fn scan_use(&mut self, tokens: &[TokenTree]) -> usize {
        let length = tokens.iter().position(|token| is_punct(token, ';')).unwrap_or(tokens.len());
        let tree = tokens[1..length].iter().filter(|token| !is_punct(token, '$')).cloned().collect();
        let Ok(tree) = syn::parse2(tree) else { return 1 };
        flatten(&tree, &[], &mut self.imports);
        length
    }

    /// Returns how many tokens it took.
    fn scan_path(&mut self, tokens: &[TokenTree]) -> usize {
        let mut path = vec![tokens[0].to_string()];
        let mut rest = &tokens[1..];
        while starts_with_separator(rest)
            && let Some(TokenTree::Ident(segment)) = rest.get(2)
        {
            path.push(segment.to_string());
            rest = &rest[3..];
        }
        // A lone word in lower case is a variable or a field, unless it is called.
        if path.len() > 1 || path[0].starts_with(char::is_uppercase) || starts_with_call(rest) {
            self.paths.push(path);
        }
        tokens.len() - rest.len()
    }
}

/// Whether a word after these tokens can start a path: it is no method, field, macro variable or new function.
fn may_start_path(before: &[TokenTree]) -> bool {
    match before {
        [.., first, second] if is_punct(first, '.') && is_punct(second, '.') => true,
        [.., _, _] if starts_with_separator(&before[before.len() - 2..]) => false,
        [.., TokenTree::Ident(word)] => word != "fn",
        [.., last] => !is_punct(last, '.') && !is_punct(last, '$'),
        [] => true,
    }
}

fn starts_with_call(tokens: &[TokenTree]) -> bool {
    match tokens {
        [TokenTree::Group(arguments), ..] => arguments.delimiter() == Delimiter::Parenthesis,
        [bang, TokenTree::Group(_), ..] if is_punct(bang, '!') => true,
        _ => starts_with_separator(tokens),
    }
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    let [TokenTree::Punct(first), second, ..] = tokens else { return false };
    first.as_char() == ':' && first.spacing() == Spacing::Joint && is_punct(second, ':')
}

fn is_punct(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}
