//! Finding mappings that lie across the stripes of several shards.

use offload_mapping::{Item, MapKind, Role, Table};
use offload_support::span::Span;

use crate::device::*;

const MEBIBYTE: usize = 1 << 20;

#[test]
fn the_table_agrees_with_a_plain_list() {
    let mut random = fastrand::Rng::with_seed(14);
    let (table, mut model) = (Table::<Heap>::default(), Vec::<Span>::new());
    for _ in 0..20_000 {
        // Coarse addresses make ends meet, and the largest sizes go round all shards.
        let most = [2, 12, 200][random.usize(..3)];
        let data = Span::new(
            random.usize(1..2000) * MEBIBYTE,
            random.usize(1..most) * MEBIBYTE,
        );
        let overlaps = model
            .iter()
            .filter(|span| !span.intersection(data).is_empty());
        let expected = overlaps.min_by_key(|span| span.start).copied();
        // SAFETY: nothing is copied.
        let declared = unsafe { table.declare(data, 0, Name) };
        assert_eq!(declared.err().map(|other| other.host), expected);
        match expected {
            None => model.push(data),
            Some(other) if random.bool() => {
                assert_eq!(
                    table.find(other.end() - 1, false).map(|own| own.host),
                    expected
                );
                table.undeclare(other);
                model.retain(|&span| span != other);
            }
            Some(_) => {}
        }
    }
    model.sort_by_key(|span| span.start);
    assert!(table.summaries().iter().map(|own| own.host).eq(model));
}

#[test]
fn a_pointer_matches_between_a_mapping_and_its_base() {
    let (table, mut heap, log) = (Table::default(), Heap::default(), Log::default());
    let (section, before_base) = (Span::new(36 * MEBIBYTE, 8), Span::new(80 * MEBIBYTE, 8));
    let items = [(section, 100), (before_base, 88 * MEBIBYTE)];
    let items = items.map(|(data, base)| Item {
        base,
        ..item(data, MapKind::empty())
    });
    table.enter(&mut list_of(&items), &mut heap, &log).unwrap();
    let mut is_matched = |pointer| {
        let mut list = list_of(&[Item {
            role: Role::Lookup,
            ..item(Span::new(pointer, 0), MapKind::empty())
        }]);
        table.enter(&mut list, &mut heap, &log).unwrap();
        *list.value(0) != pointer
    };
    assert_eq!([99, section.end()].map(&mut is_matched), [false; 2]);
    assert_eq!(
        [100, section.end() - 1, 88 * MEBIBYTE].map(&mut is_matched),
        [true; 3]
    );
    assert!(table.find(100, false).is_none());
}
