//! Reads a crate's tree of modules, and resolves each path in it to the file that defines the item.

use crate::paths::{Import, Mentions, Segments, flatten};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::{Attribute, ForeignItem, Item, Visibility};

/// The top-level module that keeps released names alive. It may use anything, and anything may re-export it.
const ALIASES: &str = "aliases";
/// The longest chain of imports that is followed. It ends the search where globs import each other.
const MAX_IMPORT_DEPTH: usize = 8;

/// An index into [`Crate::modules`]. The root is 0.
type ModuleId = usize;

#[derive(Default)]
struct Module {
    parent: Option<ModuleId>,
    /// The path of the module that has the file. An inline module counts as part of its file.
    file_module: Segments,
    file: PathBuf,
    children: BTreeMap<String, ModuleId>,
    items: BTreeSet<String>,
    macros: BTreeSet<String>,
    re_exports: Vec<Import>,
    code: Mentions,
}

/// A crate's modules, without those for tests.
pub struct Crate {
    project: PathBuf,
    modules: Vec<Module>,
}

/// One module's use of an item that another defines.
pub struct Use {
    pub from: Segments,
    pub to: Segments,
    /// The file and the path as it is written there.
    pub place: String,
}

/// What a path leads to.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemIn(ModuleId),
}

impl Crate {
    /// Reads the crate whose `lib.rs` or `main.rs` is at `root_file` in the project.
    pub fn read(project: &Path, root_file: &str) -> Self {
        let mut tree = Self { project: project.into(), modules: Vec::new() };
        let file = Path::new(root_file);
        tree.add_file(Module { file: file.into(), ..Module::default() }, file.parent().unwrap());
        tree
    }

    /// The folder of the root file, from the project's root.
    pub fn folder(&self) -> &Path {
        self.modules[0].file.parent().unwrap()
    }

    pub fn top_level_modules(&self) -> impl Iterator<Item = &str> {
        self.modules[0].children.keys().map(String::as_str).filter(|&name| name != ALIASES)
    }

    fn add_file(&mut self, module: Module, folder: &Path) -> ModuleId {
        let name = module.file.display();
        let text = std::fs::read_to_string(self.project.join(&module.file));
        let text = text.unwrap_or_else(|error| panic!("{name}: {error}"));
        let file = syn::parse_file(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        self.add_module(module, &file.items, folder)
    }

    /// Adds a module whose children's files are in `folder`.
    fn add_module(&mut self, module: Module, items: &[Item], folder: &Path) -> ModuleId {
        let id = self.modules.len();
        self.modules.push(module);
        for item in items {
            let (attributes, names) = declaration(item);
            if attributes.iter().any(is_for_tests) {
                continue;
            }
            let module = &mut self.modules[id];
            match item {
                Item::Mod(child) => self.add_child(id, child, folder),
                Item::Use(import) if import.leading_colon.is_some() => {}
                Item::Use(import) => match import.vis {
                    Visibility::Inherited => flatten(&import.tree, &[], &mut module.code.imports),
                    _ => flatten(&import.tree, &[], &mut module.re_exports),
                },
                _ => {
                    let defined = if matches!(item, Item::Macro(_)) { &mut module.macros } else { &mut module.items };
                    defined.extend(names.into_iter().map(ToString::to_string));
                    module.code.scan(item.to_token_stream());
                }
            }
        }
        id
    }

    fn add_child(&mut self, parent: ModuleId, child: &syn::ItemMod, folder: &Path) {
        let name = child.ident.to_string();
        let folder = folder.join(&name);
        let Module { file_module, file, .. } = &self.modules[parent];
        let mut module =
            Module { parent: Some(parent), file_module: file_module.clone(), file: file.clone(), ..Module::default() };
        let id = if let Some((_, items)) = &child.content {
            self.add_module(module, items, &folder)
        } else {
            let flat = folder.with_extension("rs");
            module.file = if self.project.join(&flat).is_file() { flat } else { folder.join("mod.rs") };
            module.file_module.push(name.clone());
            self.add_file(module, &folder)
        };
        self.modules[parent].children.insert(name, id);
    }

    /// Every use of one file's item by another file. Naming a module, or re-exporting a child's item, is no use.
    pub fn uses(&self) -> Vec<Use> {
        let mut uses = Vec::new();
        for (id, module) in self.modules.iter().enumerate() {
            let imported = module.code.imports.iter().map(|import| &import.path);
            let used = imported.chain(&module.code.paths).map(|path| (path, false));
            for (path, is_re_export) in used.chain(module.re_exports.iter().map(|import| (&import.path, true))) {
                let definer = match self.resolve(id, path, false, 0) {
                    Some(Target::ItemIn(definer)) => definer,
                    Some(Target::Module(definer)) if is_re_export => definer,
                    Some(Target::Module(_)) | None => continue,
                };
                let (from, to) = (&module.file_module, &self.modules[definer].file_module);
                let of_child = is_re_export && to.starts_with(from);
                let of_aliases = [from, to].iter().any(|path| path.first().is_some_and(|top| top == ALIASES));
                if from != to && !of_child && !of_aliases {
                    let place = format!("{}: {}", module.file.display(), path.join("::"));
                    uses.push(Use { from: from.clone(), to: to.clone(), place });
                }
            }
        }
        uses
    }

    /// Follows a path as the code of `scope` would. Paths into other crates lead nowhere.
    ///
    /// A module and a function may share a name, and `wants_module` says which the last segment stands for.
    fn resolve(&self, scope: ModuleId, path: &[String], wants_module: bool, depth: usize) -> Option<Target> {
        let mut current = scope;
        for (index, segment) in path.iter().enumerate() {
            let found = match segment.as_str() {
                "crate" => Some(Target::Module(0)),
                "self" => Some(Target::Module(current)),
                "super" => self.modules[current].parent.map(Target::Module),
                name => self.look_up(current, name, wants_module || index + 1 < path.len(), depth),
            };
            match found {
                Some(Target::Module(next)) => current = next,
                Some(item) => return Some(item),
                None if index == 0 => return None,
                // A macro has defined it there.
                None => return Some(Target::ItemIn(current)),
            }
        }
        Some(Target::Module(current))
    }

    fn look_up(&self, id: ModuleId, name: &str, wants_module: bool, depth: usize) -> Option<Target> {
        let module = &self.modules[id];
        let child = module.children.get(name).copied().map(Target::Module);
        if wants_module && child.is_some() || depth > MAX_IMPORT_DEPTH {
            return child;
        }
        // Of the names that can have segments after them, only a module's is in lower case.
        let may_be_item = !wants_module || name.starts_with(char::is_uppercase);
        if may_be_item && (module.items.contains(name) || module.macros.contains(name)) {
            return Some(Target::ItemIn(id));
        }
        let imports = || module.re_exports.iter().chain(&module.code.imports);
        let mut named = imports().filter(|import| import.name == name);
        let through_glob = |glob: &Import| match self.resolve(id, &glob.path, true, depth + 1)? {
            Target::Module(source) => self.look_up(source, name, wants_module, depth + 1),
            Target::ItemIn(_) => None,
        };
        // A glob is not searched for the start of its own path.
        let mut globs = imports().filter(|import| import.name == "*" && import.path[0] != name);
        named
            .find_map(|import| self.resolve(id, &import.path, wants_module, depth + 1))
            .or(child)
            .or_else(|| globs.find_map(through_glob))
    }
}

/// An item's attributes, and the names that it defines.
fn declaration(item: &Item) -> (&[Attribute], Vec<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, vec![&item.ident]),
        Item::Enum(item) => (&item.attrs, vec![&item.ident]),
        Item::Fn(item) => (&item.attrs, vec![&item.sig.ident]),
        Item::Static(item) => (&item.attrs, vec![&item.ident]),
        Item::Struct(item) => (&item.attrs, vec![&item.ident]),
        Item::Trait(item) => (&item.attrs, vec![&item.ident]),
        Item::Type(item) => (&item.attrs, vec![&item.ident]),
        Item::Union(item) => (&item.attrs, vec![&item.ident]),
        Item::Macro(item) => (&item.attrs, item.ident.iter().collect()),
        Item::ForeignMod(block) => (&block.attrs, block.items.iter().filter_map(foreign_name).collect()),
        Item::Impl(item) => (&item.attrs, Vec::new()),
        Item::Mod(item) => (&item.attrs, Vec::new()),
        Item::Use(item) => (&item.attrs, Vec::new()),
        _ => (&[], Vec::new()),
    }
}

fn foreign_name(item: &ForeignItem) -> Option<&syn::Ident> {
    match item {
        ForeignItem::Fn(item) => Some(&item.sig.ident),
        ForeignItem::Static(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}
