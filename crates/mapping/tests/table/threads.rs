//! What other threads, and callbacks, can do while a construct copies.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Barrier;
use std::thread;

use offload_mapping::{MapKind, Reentered, Table};

use crate::device::*;

fn new_table() -> &'static Table<Heap> {
    Box::leak(Box::default())
}

#[test]
fn lookups_and_references_pass_a_copy() {
    let (table, data, mut heap) = (new_table(), words(1), Heap::default());
    let sent = [item(data, MapKind::TO)];
    table
        .enter(&mut list_of(&sent), &mut heap, &Log::default())
        .unwrap();
    heap.before_copy = Some(Box::new(move || {
        let enter = move || {
            table
                .enter(&mut list_of(&sent), &mut Heap::default(), &Log::default())
                .is_ok()
        };
        assert!(thread::spawn(enter).join().unwrap() && table.find(data.start, false).is_some());
    }));
    table
        .update(&mut list_of(&sent), &mut heap, &Log::default())
        .unwrap();
    assert_eq!(table.summaries()[0].references, 2);
}

#[test]
fn a_construct_from_within_a_copy_of_its_data_is_refused() {
    let (table, data, mut heap) = (new_table(), words(1), Heap::default());
    let sent = [item(data, MapKind::TO)];
    heap.before_copy = Some(Box::new(move || {
        assert!(table.find(data.start, false).is_none());
        let nested = table.enter(&mut list_of(&sent), &mut Heap::default(), &Log::default());
        assert!(nested.unwrap_err().is::<Reentered>());
    }));
    table
        .enter(&mut list_of(&sent), &mut heap, &Log::default())
        .unwrap();
    assert_eq!((heap.calls, table.summaries()[0].references), (3, 1));
}

#[test]
fn racing_regions_never_see_a_mapping_that_is_half_made() {
    const THREADS: usize = 4;
    let (table, arrays, start) = (
        new_table(),
        [words(4), words(4), words(4)],
        Barrier::new(THREADS),
    );
    arrays
        .iter()
        .for_each(|array| write(array.end() - 8, array.start));
    let work = |seed| {
        let (mut random, mut heap, log) = (
            fastrand::Rng::with_seed(seed),
            Heap::default(),
            Log::default(),
        );
        heap.before_copy = Some(Box::new(move || {
            (seed == 0).then(thread::yield_now).unwrap_or_default()
        }));
        start.wait();
        for _ in 0..500 {
            let chosen = [(); 2].map(|()| arrays[random.usize(..3)]);
            let mut list = list_of(&chosen.map(|array| item(array, MapKind::TO)));
            table.enter(&mut list, &mut heap, &log).unwrap();
            assert_eq!(
                [0, 1].map(|index| read(*list.value(index) + 24)),
                chosen.map(|array| array.start)
            );
            table.release(&mut list, &mut heap, &log).unwrap();
        }
        heap.blocks
    };
    let blocks: isize = thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..THREADS as u64).map(|seed| scope.spawn(move || work(seed))));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!((blocks, table.summaries().len()), (0, 0));
}

#[test]
fn a_region_leaves_alone_a_mapping_that_has_taken_the_place_of_its_own() {
    let (table, data, mut heap, log) = (new_table(), words(1), Heap::default(), Log::default());
    let mut region = list_of(&[item(data, MapKind::TO | MapKind::FROM)]);
    table.enter(&mut region, &mut heap, &log).unwrap();
    table
        .exit(
            &mut list_of(&[item(data, MapKind::DELETE)]),
            &mut heap,
            &log,
        )
        .unwrap();
    table
        .enter(
            &mut list_of(&[item(data, MapKind::empty())]),
            &mut heap,
            &log,
        )
        .unwrap();
    log.0.take();
    table.release(&mut region, &mut heap, &log).unwrap();
    assert_eq!(log.0.take(), ["not found"]);
    assert_eq!(
        (
            table.summaries()[0].references,
            read(data.start),
            heap.blocks
        ),
        (1, 0, 1)
    );
}

/// The region gives back its first mapping before it finds its second one in another's hand.
#[test]
fn a_release_that_meets_an_obstacle_changes_nothing() {
    let (table, [first, second]) = (new_table(), [words(1), words(1)]);
    let (mut heap, log, both) = (Heap::default(), Log::default(), MapKind::TO | MapKind::FROM);
    let region = Rc::new(RefCell::new(list_of(&[
        item(first, both),
        item(second, both),
    ])));
    table
        .enter(&mut region.borrow_mut(), &mut heap, &log)
        .unwrap();
    let interrupting = region.clone();
    heap.before_copy = Some(Box::new(move || {
        let released = table.release(
            &mut interrupting.borrow_mut(),
            &mut Heap::default(),
            &Log::default(),
        );
        assert!(released.unwrap_err().is::<Reentered>());
    }));
    table
        .update(&mut list_of(&[item(second, MapKind::TO)]), &mut heap, &log)
        .unwrap();
    assert!(
        table
            .summaries()
            .iter()
            .map(|own| own.references)
            .eq([1, 1])
    );
    heap.before_copy = None;
    table
        .release(&mut region.borrow_mut(), &mut heap, &log)
        .unwrap();
    assert_eq!((heap.blocks, table.summaries().len()), (0, 0));
}
