//! Where this build of HotSpot keeps what is needed, by its own account.

use track_format::image::{Image, Memory};

/// Offsets of fields, unless they are said to be something else.
pub struct Layout {
    /// The addresses of two globals.
    pub interpreter_code: u64,
    pub code_heaps: u64,
    pub stub_buffer: u64,
    pub stub_limit: u64,
    pub list_length: u64,
    pub list_data: u64,
    pub heap_memory: u64,
    pub heap_map: u64,
    pub segment_shift: u64,
    pub low: u64,
    pub high: u64,
    pub block_header_bytes: u64,
    pub blob_name: u64,
    pub blob_method: u64,
    pub compile_id: u64,
    pub const_method: u64,
    pub constant_pool: u64,
    pub name_index: u64,
    pub pool_header_bytes: u64,
    pub pool_class: u64,
    pub source_index: Option<u64>,
    pub class_name: u64,
    pub symbol_length: u64,
    pub symbol_text: u64,
    pub scopes: Option<ScopeLayout>,
}

/// Where a compiled method tells what is inlined at each call.
pub struct ScopeLayout {
    pub code: Place,
    pub calls: Place,
    pub calls_end: Place,
    pub scopes: Place,
    pub metadata: Place,
    pub call_bytes: u64,
    pub call_offset: u64,
    pub call_scope: u64,
}

/// The fields of a compiled method that lead to one of its parts: a pointer, or else the method's own address, plus a
/// distance.
#[derive(Clone, Copy)]
pub struct Place {
    pub pointer: Option<u64>,
    pub distance: Option<u64>,
}

/// One of the JVM's arrays of descriptions, each of which starts with the name of a type.
struct Table<'a, M> {
    image: Image,
    memory: &'a M,
    /// What the names of its exported variables start with.
    prefix: &'static str,
}

impl<M: Memory> Table<'_, M> {
    fn variable(&self, ending: &str) -> Option<u64> {
        let symbol = self.image.definition(self.memory, [self.prefix, ending].concat().as_bytes())?;
        self.memory.number(symbol.address, 8)
    }

    /// Gives a column of the entry that has these texts in these columns.
    fn find(&self, texts: &[(&str, &str)], column: &str) -> Option<u64> {
        let offset = |column: &str| self.variable(&format!("Entry{column}Offset"));
        let texts: Vec<_> = texts.iter().map(|&(column, text)| Some((offset(column)?, text))).collect::<Option<_>>()?;
        let (first, stride) = (self.variable("s").filter(|&it| it != 0)?, self.variable("EntryArrayStride")?);
        let (type_name, pointer) = (offset("TypeName")?, |at| self.memory.number(at, 8).filter(|&it| it != 0));
        let has = |entry: u64, &(at, text): &(u64, &str)| {
            pointer(entry + at).is_some_and(|found| self.memory.text(found).eq(text.bytes()))
        };
        let mut entries = (0..).map(|at| first + at * stride).take_while(|entry| pointer(entry + type_name).is_some());
        self.memory.number(entries.find(|&entry| texts.iter().all(|text| has(entry, text)))? + offset(column)?, 8)
    }
}

impl Layout {
    /// Reads the layout, if the module is a JVM that has all of it.
    pub fn of(image: Image, memory: &impl Memory) -> Option<Self> {
        let [fields, types] = ["gHotSpotVMStruct", "gHotSpotVMType"].map(|prefix| Table { image, memory, prefix });
        let column = |class, name, column| fields.find(&[("TypeName", class), ("FieldName", name)], column);
        let (field, global) =
            (|class, name| column(class, name, "Offset"), |class, name| column(class, name, "Address"));
        let size = |class| types.find(&[("TypeName", class)], "Size");
        let pointer = |class, name| Some(Place { pointer: Some(field(class, name)?), distance: None });
        let inside = |class, name| Some(Place { pointer: None, distance: Some(field(class, name)?) });
        let behind = |start: Place, class, name| Some(Place { distance: Some(field(class, name)?), ..start });
        let scopes = || {
            let [code, calls, calls_end, scopes, metadata] = match pointer("nmethod", "_immutable_data") {
                // Since Java 25 most parts lie outside the method.
                Some(data) => [
                    inside("CodeBlob", "_code_offset")?,
                    behind(data, "nmethod", "_scopes_pcs_offset")?,
                    behind(data, "nmethod", "_scopes_data_offset")?,
                    behind(data, "nmethod", "_scopes_data_offset")?,
                    behind(pointer("CodeBlob", "_mutable_data")?, "CodeBlob", "_relocation_size")?,
                ],
                None => [
                    pointer("CodeBlob", "_code_begin")?,
                    inside("nmethod", "_scopes_pcs_offset")?,
                    inside("nmethod", "_dependencies_offset")?,
                    pointer("CompiledMethod", "_scopes_data_begin")?,
                    inside("nmethod", "_metadata_offset")?,
                ],
            };
            Some(ScopeLayout {
                code,
                calls,
                calls_end,
                scopes,
                metadata,
                call_bytes: size("PcDesc").filter(|&bytes| bytes != 0)?,
                call_offset: field("PcDesc", "_pc_offset")?,
                call_scope: field("PcDesc", "_scope_decode_offset")?,
            })
        };
        Some(Self {
            interpreter_code: global("AbstractInterpreter", "_code")?,
            code_heaps: global("CodeCache", "_heaps")?,
            stub_buffer: field("StubQueue", "_stub_buffer")?,
            stub_limit: field("StubQueue", "_buffer_limit")?,
            list_length: field("GrowableArrayBase", "_len").or_else(|| field("GenericGrowableArray", "_len"))?,
            list_data: field("GrowableArray<int>", "_data")?,
            heap_memory: field("CodeHeap", "_memory")?,
            heap_map: field("CodeHeap", "_segmap")?,
            segment_shift: field("CodeHeap", "_log2_segment_size")?,
            low: field("VirtualSpace", "_low")?,
            high: field("VirtualSpace", "_high")?,
            block_header_bytes: size("HeapBlock")?,
            blob_name: field("CodeBlob", "_name")?,
            blob_method: field("CompiledMethod", "_method").or_else(|| field("nmethod", "_method"))?,
            compile_id: field("nmethod", "_compile_id")?,
            const_method: field("Method", "_constMethod")?,
            constant_pool: field("ConstMethod", "_constants")?,
            name_index: field("ConstMethod", "_name_index")?,
            pool_header_bytes: size("ConstantPool")?,
            pool_class: field("ConstantPool", "_pool_holder")?,
            source_index: field("ConstantPool", "_source_file_name_index"),
            class_name: field("Klass", "_name")?,
            symbol_length: field("Symbol", "_length")?,
            symbol_text: field("Symbol", "_body")?,
            scopes: scopes(),
        })
    }
}
