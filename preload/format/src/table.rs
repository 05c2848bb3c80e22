//! Tables of a fixed size, whose lookups need no check of the index.

/// Makes a table on the heap, and not by way of the stack. The pages of a table of zeroes stay untouched.
pub fn filled<T: Clone, const LEN: usize>(entry: T) -> Box<[T; LEN]> {
    vec![entry; LEN].try_into().unwrap_or_else(|_| unreachable!("the lengths are the same"))
}
