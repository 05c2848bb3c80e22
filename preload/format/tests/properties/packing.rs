//! What is packed is what is unpacked.

use crate::generate::{cuts, history};
use crate::model::{Block, Call, finish, pack, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use track_format::event::{Frame, MALLOC_HEAP};
use track_format::pack::Packer;
use track_format::process::{Origin, ProcessStart};
use track_format::unpack::{Batch, Unpacker};

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn events_survive_any_division_into_members(
        facts in history(150), picks in vec(any::<Index>(), 0..5), table: u32,
    ) {
        let (mut packer, mut start) = (Packer::new(table), 0);
        let bodies = cuts(&picks, facts.len()).into_iter().map(|end| {
            pack(&mut packer, &facts[std::mem::replace(&mut start, end)..end])
        });
        prop_assert_eq!(&read(bodies), &facts);
    }

    #[test]
    fn a_member_unpacks_the_same_whatever_came_before(first in history(40), second in history(40), cut: Index) {
        let mut packer = Packer::new(0);
        let (mut first, second) = (pack(&mut packer, &first), pack(&mut packer, &second));
        // Damage leaves the unpacker in the middle of a member.
        let at = cut.index(first.len());
        first[at] ^= 0x55;
        let (mut unpacker, mut batch) = (Unpacker::default(), Batch::default());
        let _ = unpacker.unpack(&first, &mut batch);
        unpacker.unpack(&second, &mut batch).unwrap();
        prop_assert_eq!(batch, Batch::decode(&second).unwrap());
    }

    #[test]
    fn a_process_record_survives(parent: u64, pid: u32, time: u64, command in vec(vec(any::<u8>(), 0..20), 0..5)) {
        let start = ProcessStart {
            origin: Origin::Fork(parent),
            pid,
            unix_time_us: time,
            executable: command.concat(),
            command,
            ..ProcessStart::default()
        };
        prop_assert_eq!(ProcessStart::decode(&start.encode()), Ok(start));
    }
}

#[test]
fn more_stacks_and_addresses_than_the_tables_have_slots_survive() {
    let address = |n: u64| 0x7f00_0000_0000 + n * 4112;
    let block = |n| Block { address: address(n), size: n % 300, frames: vec![Frame(n % 71), Frame(n % 9001)] };
    let allocations = (0..70_000).map(|n| Call::Alloc(MALLOC_HEAP, block(n)));
    let frees = (0..70_000).map(|n| Call::Free(MALLOC_HEAP, address(n * 7919 % 70_000)));
    let facts: Vec<_> = allocations.chain(frees).map(|call| (1, call)).collect();
    assert!(read([pack(&mut Packer::new(0), &facts)]) == facts);
}

#[test]
fn a_loop_of_malloc_and_free_costs_a_byte_an_event() {
    let mut packer = Packer::new(0);
    for _ in 0..1000 {
        let stack = packer.stack(&[Frame(0x1000), Frame(0x2000)]);
        packer.alloc(MALLOC_HEAP, 0x5555_5555_92a0, 100, stack);
        packer.free(MALLOC_HEAP, 0x5555_5555_92a0);
    }
    assert!(finish(&mut packer).len() < 2000 + 50);
}
