//! Lists of functions, by which a layer calls later layers without naming them.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

const CAPACITY: usize = 12;

/// A list of function pointers of type `F`. It only grows, and a forked child keeps it.
///
/// It neither locks nor allocates, so hooks and signal handlers may use it. Iterating over an empty one is one load.
pub struct Callbacks<F> {
    addresses: [AtomicUsize; CAPACITY],
    signature: PhantomData<F>,
}

impl<F: Copy> Callbacks<F> {
    /// Makes an empty list.
    ///
    /// # Safety
    /// `F` is a function pointer type.
    pub const unsafe fn new() -> Self {
        assert!(size_of::<F>() == size_of::<usize>());
        Self { addresses: [const { AtomicUsize::new(0) }; CAPACITY], signature: PhantomData }
    }

    /// Appends a function, unless the list has it already.
    pub fn add(&self, callback: F) {
        // SAFETY: a function pointer is an address.
        let address: usize = unsafe { std::mem::transmute_copy(&callback) };
        for slot in &self.addresses {
            match slot.compare_exchange(0, address, Ordering::AcqRel, Ordering::Acquire) {
                Err(other) if other != address => {}
                _ => return,
            }
        }
        unreachable!("the source adds more functions to one list than CAPACITY allows");
    }

    /// Gives the functions in the order in which they were added.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = F> {
        let addresses = self.addresses.iter().map(|slot| slot.load(Ordering::Acquire));
        // SAFETY: `add` stored an `F` in every slot that is not 0.
        addresses.take_while(|&address| address != 0).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_listed_once_and_in_order() {
        // SAFETY: the type is a function pointer.
        let list = unsafe { Callbacks::<fn() -> u32>::new() };
        let [one, two]: [fn() -> u32; 2] = [|| 1, || 2];
        assert_eq!(list.iter().count(), 0);
        for callback in [two, one, two] {
            list.add(callback);
        }
        assert_eq!(list.iter().map(|callback| callback()).collect::<Vec<_>>(), [2, 1]);
    }
}
