//! Sorts stacks into sites.

use super::site::{Site, Stack};
use super::tree::{CallTree, Frame};
use crate::model::figures::{Figures, Variances};
use crate::model::ids::{FrameId, NodeId};
use crate::replay::ProcessFacts;
use hashbrown::HashMap;
use serde::Serialize;
use track_format::event::ThreadId;

/// The label of the stacks that never pass through the user's own code.
const NO_OWN_CODE: &str = "(no own code)";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    #[default]
    Site,
    Function,
    File,
    Module,
    Thread,
    Process,
    Name,
}

impl GroupBy {
    /// What one group is called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Site => "site",
            Self::Function => "function",
            Self::File => "file",
            Self::Module => "module",
            Self::Thread => "thread",
            Self::Process => "process",
            Self::Name => "name",
        }
    }
}

/// Whose a row of figures is.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub position: usize,
    pub process: &'a ProcessFacts,
    pub thread: ThreadId,
    pub name: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Frame(Option<FrameId>),
    Owner(usize, ThreadId),
    Name(&'a str),
}

pub(crate) struct Grouper<'a> {
    tree: &'a CallTree,
    group_by: GroupBy,
    /// Whether a stack's innermost own frame takes the place of its site.
    by_own: bool,
    /// Each node's innermost frame that is not plumbing.
    site_frames: Vec<Option<FrameId>>,
    sites: Vec<Site>,
    by_key: HashMap<Key<'a>, u32>,
    by_id: HashMap<String, u32>,
    /// Where each node was first put: one more than its site, and its position among the site's stacks.
    places: Vec<(u32, u32)>,
    /// Its position in each further site.
    later_places: HashMap<(NodeId, u32), u32>,
}

impl<'a> Grouper<'a> {
    pub fn new(tree: &'a CallTree, group_by: GroupBy, by_own: bool) -> Self {
        Self {
            tree,
            group_by,
            by_own,
            site_frames: tree.innermost(|frame| !frame.plumbing),
            sites: Vec::new(),
            by_key: HashMap::new(),
            by_id: HashMap::new(),
            places: vec![(0, 0); tree.node_count()],
            later_places: HashMap::new(),
        }
    }

    /// Gives the position of the site, and that of the stack in it.
    pub fn add(&mut self, node: NodeId, owner: Owner<'a>, figures: Figures, errors: Variances) -> (u32, u32) {
        let key = match self.group_by {
            GroupBy::Thread => Key::Owner(owner.position, owner.thread),
            GroupBy::Process => Key::Owner(owner.position, 0),
            GroupBy::Name => Key::Name(owner.name.unwrap_or_default()),
            _ if self.by_own => self.tree.own_frame(node).map_or(Key::Name(NO_OWN_CODE), |own| Key::Frame(Some(own))),
            // A stack of nothing but plumbing has its innermost frame for a site.
            _ => Key::Frame(
                self.site_frames[node as usize].or_else(|| self.tree.calls_of(node).next()?.frames.first().copied()),
            ),
        };
        let position = *self.by_key.entry(key).or_insert_with(|| {
            let site = match key {
                Key::Frame(frame) => site_of_frame(frame.map(|frame| self.tree.frame(frame)), self.group_by),
                Key::Owner(..) => site_of_owner(owner, self.group_by),
                Key::Name(name) => {
                    let label = if name.is_empty() { "(unnamed)" } else { name };
                    Site { id: id(name), label: Some(label.to_owned()), ..Site::default() }
                }
            };
            *self.by_id.entry(site.id.clone()).or_insert_with(|| {
                self.sites.push(site);
                self.sites.len() as u32 - 1
            })
        });
        let (site, first) = (&mut self.sites[position as usize], &mut self.places[node as usize]);
        let new = site.stacks.len() as u32;
        if first.0 == 0 {
            *first = (position + 1, new);
        }
        let place =
            if first.0 == position + 1 { first.1 } else { *self.later_places.entry((node, position)).or_insert(new) };
        site.figures += figures;
        site.errors += &errors;
        match site.stacks.get_mut(place as usize) {
            Some(stack) => stack.add(figures, &errors),
            None => site.stacks.push(Stack { node, figures, errors }),
        }
        (position, place)
    }

    pub fn sites(&mut self) -> &mut [Site] {
        &mut self.sites
    }

    pub fn finish(self) -> Vec<Site> {
        self.sites
    }
}

impl Site {
    /// A group that has only a label, and no figures yet.
    pub(crate) fn labelled(label: &str) -> Self {
        Self { id: id(label), label: Some(label.to_owned()), ..Self::default() }
    }

    /// The id of the site that a frame would be.
    pub fn id_of(frame: Option<&Frame>) -> String {
        site_of_frame(frame, GroupBy::Site).id
    }
}

pub(crate) fn site_of_frame(frame: Option<&Frame>, group_by: GroupBy) -> Site {
    let mut site = Site::default();
    if let Some(Frame { function, file, line, module, offset, .. }) = frame.cloned() {
        site = match group_by {
            GroupBy::Site => Site { function, file, line, module, offset, ..site },
            GroupBy::Function => Site { function, file, module, offset, ..site },
            GroupBy::File if file.is_some() => Site { file, ..site },
            _ => Site { module, ..site },
        };
    }
    // Folders are left out of the module, which is then the same wherever it is installed.
    let module = site.module.as_ref().map(|module| module.name.as_str());
    let [function, file, module] =
        [site.function.as_deref(), site.file.as_deref(), module].map(Option::unwrap_or_default);
    site.id = id(&format!("{function}\0{file}\0{module}\0{}\0{}", site.line.unwrap_or(0), site.offset.unwrap_or(0)));
    site
}

fn site_of_owner(Owner { position, process, thread, .. }: Owner, group_by: GroupBy) -> Site {
    let label = if group_by == GroupBy::Process { process.label() } else { process.thread_label(thread) };
    Site { id: id(&format!("{position}\0{label}")), label: Some(label), ..Site::default() }
}

/// FNV-1a, which no release of a library can change.
fn id(identity: &str) -> String {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", identity.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
