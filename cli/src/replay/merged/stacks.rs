//! One stack table for many processes, in which a stack has one node wherever its modules were loaded.

use crate::replay::stacks::{FrameName, LoadedModule, StackTable};
use crate::trace::ModuleFile;
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{EMPTY_STACK, Frame, ModuleId, NO_MODULE, Node, StackId};

#[derive(Default)]
pub(super) struct MergedStacks {
    /// Every module in it has a bias of 0.
    pub table: Arc<StackTable>,
    modules: HashMap<ModuleFile, ModuleId>,
    named: HashMap<FrameName, Frame>,
    frames: HashMap<Frame, u32>,
    nodes: HashMap<(StackId, u32), StackId>,
}

impl MergedStacks {
    /// Takes in a table, and gives the merged number of each of its stacks.
    pub fn absorb(&mut self, own: &StackTable) -> Vec<StackId> {
        let modules: HashMap<_, _> = own.modules.iter().map(|(&id, module)| (id, self.module(&module.file))).collect();
        let frames: Vec<_> = own.frames.iter().map(|&frame| self.frame(own, &modules, frame)).collect();
        let table = Arc::make_mut(&mut self.table);
        let mut stacks = vec![EMPTY_STACK];
        for node in &own.nodes[1..] {
            let (parent, frame) = (stacks[node.parent as usize], frames[node.frame as usize]);
            stacks.push(*self.nodes.entry((parent, frame)).or_insert_with(|| {
                table.nodes.push(Node { parent, frame });
                table.nodes.len() as StackId - 1
            }));
        }
        table.without_table.extend(own.without_table.get(&Frame(0)));
        table.python.modules.extend(own.python.modules.iter().filter_map(|id| modules.get(id)));
        table.python.unreadable = table.python.unreadable.take().or_else(|| own.python.unreadable.clone());
        table.blind_spots.absorb(&own.blind_spots);
        table.merged_processes += own.merged_processes.max(1);
        stacks
    }

    /// Once the ids have run out, a module's frames lie in none.
    fn module(&mut self, file: &ModuleFile) -> ModuleId {
        if let Some(&id) = self.modules.get(file) {
            return id;
        }
        let id = self.modules.len() as ModuleId + 1;
        if id == Frame::NUMBERED {
            return NO_MODULE;
        }
        self.modules.insert(file.clone(), id);
        Arc::make_mut(&mut self.table).modules.insert(id, LoadedModule { file: file.clone(), bias: 0 });
        id
    }

    /// The position of a process's frame in the merged table.
    fn frame(&mut self, own: &StackTable, modules: &HashMap<ModuleId, ModuleId>, frame: Frame) -> u32 {
        let table = Arc::make_mut(&mut self.table);
        let merged = match (own.modules.get(&frame.module()), own.named.get(&frame)) {
            (Some(module), _) => Frame::new(modules[&frame.module()], frame.address().wrapping_sub(module.bias)),
            (None, Some(name)) => *self.named.entry(name.clone()).or_insert_with(|| {
                let numbered = Frame::numbered(table.named.len() as u64);
                table.named.insert(numbered, name.clone());
                numbered
            }),
            (None, None) => Frame::new(NO_MODULE, frame.address()),
        };
        if own.without_table.contains(&frame) {
            table.without_table.insert(merged);
        }
        *self.frames.entry(merged).or_insert_with(|| {
            table.frames.push(merged);
            table.frames.len() as u32 - 1
        })
    }
}
