// Builds small trees whose children point back at their parent with an `Arc`, so that no tree is ever freed.
use std::sync::{Arc, Mutex};

struct Folder {
    files: Mutex<Vec<Arc<File>>>,
}

struct File {
    // The leak: this should be a `Weak`.
    folder: Arc<Folder>,
    contents: Vec<u8>,
}

fn add_file(folder: &Arc<Folder>) {
    let contents = vec![b'x'; 1000];
    let file = Arc::new(File { folder: Arc::clone(folder), contents });
    folder.files.lock().unwrap().push(file);
}

fn visit_folder() -> usize {
    let folder = Arc::new(Folder { files: Mutex::new(Vec::new()) });
    for _ in 0..3 {
        add_file(&folder);
    }
    let files = folder.files.lock().unwrap();
    files.iter().filter(|file| Arc::ptr_eq(&file.folder, &folder)).map(|file| file.contents.len()).sum()
}

fn main() {
    println!("read {} bytes", (0..100).map(|_| visit_folder()).sum::<usize>());
}
