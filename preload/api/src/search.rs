//! Finds the library's function by its ELF note, as `track.h` does. `dlsym` would allocate when it fails.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub fn find_entry() -> Option<usize> {
    None
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub fn find_entry() -> Option<usize> {
    const PT_NOTE: u32 = 4;
    /// The note's type and name. The distance to the function follows.
    const MARK: &[u8] = b"\x01\0\0\0tracker\0";

    #[repr(C)]
    struct ProgramHeader {
        kind: u32,
        flags_and_offset: [u32; 3],
        address: usize,
        physical_and_file_size: [usize; 2],
        size: usize,
        alignment: usize,
    }

    #[repr(C)]
    struct ModuleInfo {
        bias: usize,
        name: usize,
        segments: *const ProgramHeader,
        count: u16,
    }

    type Visit = extern "C" fn(&ModuleInfo, usize, &mut usize) -> i32;
    unsafe extern "C" {
        fn dl_iterate_phdr(visit: Visit, found: &mut usize) -> i32;
    }

    extern "C" fn search(module: &ModuleInfo, _: usize, found: &mut usize) -> i32 {
        // SAFETY: the loader keeps a module's headers and notes mapped during the call.
        let segments = unsafe { std::slice::from_raw_parts(module.segments, module.count.into()) };
        for segment in segments.iter().filter(|segment| segment.kind == PT_NOTE && segment.size != 0) {
            // SAFETY: as above.
            let notes = unsafe {
                std::slice::from_raw_parts(module.bias.wrapping_add(segment.address) as *const u8, segment.size)
            };
            if let Some(distance) = notes.windows(16).find_map(|words| words.strip_prefix(MARK)?.first_chunk()) {
                *found = (distance.as_ptr() as usize).wrapping_add_signed(i32::from_ne_bytes(*distance) as isize);
                return 1;
            }
        }
        0
    }

    let mut found = 0;
    // SAFETY: `ModuleInfo` is the start of the loader's `dl_phdr_info`, and `ProgramHeader` is `Elf64_Phdr`.
    (unsafe { dl_iterate_phdr(search, &mut found) } != 0).then_some(found)
}
