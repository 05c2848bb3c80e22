//! A test program in a folder of its own.

use object::Object;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use tracker::symbols::{Location, ModuleFile, Status, SymbolOptions, Symbolizer};

/// A compiled program that has been run.
pub struct TestProgram {
    folder: TempDir,
    /// The module and the address that the program printed under each label.
    probes: HashMap<String, (ModuleFile, u64)>,
}

/// A symbolizer that asks no server, whatever the environment says.
pub fn offline(options: SymbolOptions) -> Symbolizer {
    Symbolizer::with_debuginfod(options, None)
}

pub fn module_file(path: &Path) -> ModuleFile {
    let (bytes, metadata) = (fs::read(path).unwrap(), fs::metadata(path).unwrap());
    ModuleFile {
        path: path.into(),
        build_id: object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap_or_default().to_vec(),
        file_size: metadata.len(),
        modified_ns: metadata.mtime() as u64 * 1_000_000_000 + metadata.mtime_nsec() as u64,
    }
}

impl TestProgram {
    /// Runs a shell script that makes `app` from the files in `programs/` and `probe.o`, then runs `app`.
    pub fn new(script: &str) -> Self {
        let mut program = Self { folder: TempDir::new().unwrap(), probes: HashMap::new() };
        let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/symbols/programs");
        let output = program.shell(&format!("cp '{sources}'/* .; cc -c probe.c; {script}; ./app"));
        for line in output.lines() {
            let [label, address, module] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let module = module_file(&program.path(if module.is_empty() { "app" } else { module }));
            program.probes.insert(label.into(), (module, address.parse().unwrap()));
        }
        program
    }

    pub fn shell(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn probe(&self, label: &str) -> (ModuleFile, u64) {
        self.probes[label].clone()
    }

    pub fn ask(&self, symbolizer: &mut Symbolizer, label: &str) -> (Status, Vec<Location>) {
        let (module, address) = self.probe(label);
        let mut resolved = symbolizer.resolve(&[(module, vec![address])]).remove(0);
        (resolved.status, resolved.locations.remove(0))
    }

    pub fn resolve(&self, label: &str) -> (Status, Vec<Location>) {
        self.ask(&mut offline(SymbolOptions::default()), label)
    }

    pub fn debug_dir(&self, name: &str) -> SymbolOptions {
        SymbolOptions { debug_dirs: vec![self.path(name)], sysroot: None }
    }

    /// The program's build id, in hexadecimal.
    pub fn build_id(&self) -> String {
        self.probe("static").0.build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The functions at a probe, innermost first, with `?` for an unknown one.
    pub fn functions(&self, label: &str) -> Vec<String> {
        self.resolve(label).1.iter().map(|location| location.function.as_deref().unwrap_or("?").into()).collect()
    }

    /// The location of the line in `source` that has the comment `/* mark */`.
    pub fn marked(&self, function: &str, source: &str, mark: &str, inlined: bool) -> Location {
        let path = self.path(source).canonicalize().unwrap();
        let index = fs::read_to_string(&path).unwrap().lines().position(|line| line.contains(&format!("/* {mark} */")));
        let (file, line) = (Some(path.to_str().unwrap().into()), Some(index.unwrap() as u32 + 1));
        Location { function: Some(function.into()), file, line, inlined }
    }

    /// All that there is to know about the probe `inlined` of `plain.c`.
    pub fn plain_in_full(&self) -> (Status, Vec<Location>) {
        let inner = self.marked("inner", "plain.c", "in inner", true);
        (Status::Lines, vec![inner, self.marked("exported", "plain.c", "in exported", false)])
    }

    /// The same for the probe `member` of `scoped.cpp`.
    pub fn scoped_in_full(&self) -> (Status, Vec<Location>) {
        let fill = self.marked("app::Box<int>::fill(int)", "scoped.cpp", "in fill", true);
        (Status::Lines, vec![fill, self.marked("app::run(int)", "scoped.cpp", "in run", false)])
    }
}

pub fn only_name(function: &str) -> (Status, Vec<Location>) {
    (Status::NamesOnly, vec![Location { function: Some(function.into()), ..Location::default() }])
}

pub fn nothing(status: Status) -> (Status, Vec<Location>) {
    (status, vec![Location::default()])
}
