unsafe extern "C" {
    safe fn probe(label: *const std::ffi::c_char);
}

trait Grow {
    fn grow(&self);
}

struct Tree;

impl Grow for Tree {
    #[inline(always)]
    fn grow(&self) {
        probe(c"method".as_ptr()); /* in grow */
    }
}

#[inline(never)]
fn plant() {
    Tree.grow(); /* in plant */
    std::hint::black_box(());
}

fn main() {
    plant();
}
