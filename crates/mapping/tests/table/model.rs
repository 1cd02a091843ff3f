//! Seeded constructs, against OpenMP's rules as they stand in the specification.

use std::ops::Range;

use offload_mapping::{Attachment, Condition, Item, MapKind, Role, Table};
use offload_support::span::Span;

use crate::device::*;

const WORDS: usize = 48;

#[derive(Clone)]
struct Modelled {
    range: Range<usize>,
    /// References, and those of `ompx_hold`.
    counts: [u32; 2],
    words: Vec<usize>,
}

#[derive(Clone)]
struct Model {
    host: Vec<usize>,
    mappings: Vec<Modelled>,
}

type Clause = (Range<usize>, MapKind);

impl Model {
    /// An error if the clause must be present and is not, or is an entry that overlaps a mapping.
    fn find(&self, (range, kind): &Clause, is_entry: bool) -> Result<Option<usize>, ()> {
        let overlaps = |own: &Modelled| own.range.start < range.end && range.start < own.range.end;
        let holds = |own: &Modelled| own.range.start <= range.start && range.end <= own.range.end;
        match self.mappings.iter().position(holds) {
            None if kind.contains(MapKind::PRESENT)
                || is_entry && self.mappings.iter().any(overlaps) =>
            {
                Err(())
            }
            found => Ok(found),
        }
    }

    fn copy(&mut self, index: usize, range: &Range<usize>, is_to_device: bool) {
        let mapping = &mut self.mappings[index];
        let device = &mut mapping.words[range.start - mapping.range.start..][..range.len()];
        match is_to_device {
            true => device.copy_from_slice(&self.host[range.clone()]),
            false => self.host[range.clone()].copy_from_slice(device),
        }
    }

    fn enter(&mut self, clauses: &[Clause]) -> Result<(), ()> {
        let (earlier, mut counted) = (self.mappings.len(), Vec::new());
        for clause @ (range, kind) in clauses {
            let index = self.find(clause, true)?.unwrap_or_else(|| {
                let (range, words) = (range.clone(), vec![UNWRITTEN; range.len()]);
                self.mappings.push(Modelled {
                    range,
                    counts: [0; 2],
                    words,
                });
                self.mappings.len() - 1
            });
            let (is_new, counter) = (index >= earlier, usize::from(kind.contains(MapKind::HOLD)));
            if is_new && kind.contains(MapKind::PRESENT) {
                return Err(());
            }
            self.mappings[index].counts[counter] += u32::from(!counted.contains(&(index, counter)));
            counted.push((index, counter));
            if kind.contains(MapKind::TO) && (is_new || kind.contains(MapKind::ALWAYS)) {
                self.copy(index, range, true);
            }
        }
        Ok(())
    }

    fn exit(&mut self, clauses: &[Clause]) -> Result<(), ()> {
        let (mut found, mut counted) = (Vec::new(), Vec::new());
        for clause @ (_, kind) in clauses {
            let Some(index) = self.find(clause, false)? else {
                continue;
            };
            let counter = usize::from(kind.contains(MapKind::HOLD));
            let count = &mut self.mappings[index].counts[counter];
            if kind.contains(MapKind::DELETE) {
                *count = 0;
            } else if !counted.contains(&(index, counter)) {
                *count = count.saturating_sub(1);
                counted.push((index, counter));
            }
            found.push((index, clause));
        }
        for (index, (range, kind)) in found {
            if kind.contains(MapKind::FROM)
                && (kind.contains(MapKind::ALWAYS) || self.mappings[index].counts == [0; 2])
            {
                self.copy(index, range, false);
            }
        }
        self.mappings.retain(|own| own.counts != [0; 2]);
        Ok(())
    }

    fn update(&mut self, clauses: &[Clause]) -> Result<(), ()> {
        for clause @ (range, kind) in clauses {
            if let Some(index) = self.find(clause, false)?
                && kind.intersects(MapKind::TO | MapKind::FROM)
            {
                self.copy(index, range, kind.contains(MapKind::TO));
            }
        }
        Ok(())
    }
}

fn random_clause(random: &mut fastrand::Rng, model: &Model) -> Clause {
    let within = match random.choice(&model.mappings) {
        Some(mapping) if random.u8(..4) != 0 => mapping.range.clone(),
        _ => 0..WORDS,
    };
    let start = random.usize(within.clone());
    let odds = [
        (MapKind::TO, 2),
        (MapKind::FROM, 2),
        (MapKind::ALWAYS, 5),
        (MapKind::DELETE, 4),
        (MapKind::HOLD, 8),
        (MapKind::PRESENT, 12),
    ];
    let kind = odds
        .into_iter()
        .filter(|&(_, one_in)| random.u8(..one_in) == 0)
        .map(|(kind, _)| kind)
        .collect();
    (start..(start + random.usize(1..8)).min(within.end), kind)
}

#[test]
fn constructs_do_what_the_model_does() {
    let (mut random, memory, mut heap) =
        (fastrand::Rng::with_seed(22), words(WORDS), Heap::default());
    let (table, log) = (Table::default(), Log::default());
    let mut model = Model {
        host: vec![0; WORDS],
        mappings: Vec::new(),
    };
    let span = |range: &Range<usize>| Span::new(memory.start + range.start * 8, range.len() * 8);
    let mut refusals = 0;
    for step in 1..8000 {
        let clauses =
            Vec::from_iter((0..random.usize(1..4)).map(|_| random_clause(&mut random, &model)));
        let mut list = list_of(&Vec::from_iter(
            clauses.iter().map(|(range, kind)| item(span(range), *kind)),
        ));
        let before = model.clone();
        let (expected, outcome) = match random.u8(..7) {
            0 | 1 => (
                model.enter(&clauses),
                table.enter(&mut list, &mut heap, &log),
            ),
            2 | 3 => (model.exit(&clauses), table.exit(&mut list, &mut heap, &log)),
            4 | 5 => {
                // A region, during which the host writes a word.
                let entered = table.enter(&mut list, &mut heap, &log);
                let not_at_end = MapKind::DELETE | MapKind::PRESENT;
                let ending = Vec::from_iter(
                    clauses
                        .iter()
                        .map(|(range, kind)| (range.clone(), *kind - not_at_end)),
                );
                let expected = model.enter(&clauses).and_then(|()| {
                    model.host[clauses[0].0.start] = step;
                    write(span(&clauses[0].0).start, step);
                    model.exit(&ending)
                });
                (
                    expected,
                    entered.and_then(|()| {
                        if random.bool() {
                            list.prefetch(&mut heap)?;
                            table.release_early(&mut list, &mut heap, &log)?;
                        }
                        table.release(&mut list, &mut heap, &log)
                    }),
                )
            }
            _ => (
                model.update(&clauses),
                table.update(&mut list, &mut heap, &log),
            ),
        };
        assert_eq!(
            outcome.is_ok(),
            expected.is_ok(),
            "step {step}: {outcome:?}"
        );
        if expected.is_err() {
            (model, refusals) = (before, refusals + 1);
        }
        // The host and a kernel each write a word.
        let word = random.usize(..WORDS);
        model.host[word] = step;
        write(memory.start + word * 8, step);
        model.mappings.sort_by_key(|own| own.range.start);
        let summaries = table.summaries();
        assert_eq!(
            (summaries.len(), heap.blocks),
            (model.mappings.len(), model.mappings.len() as isize)
        );
        for (summary, own) in summaries.iter().zip(&mut model.mappings) {
            assert_eq!(
                (summary.host, [summary.references, summary.holds]),
                (span(&own.range), own.counts)
            );
            if own.range.contains(&word) {
                own.words[word - own.range.start] = !step;
                write(summary.translate(memory.start + word * 8), !step);
            }
            assert!(
                (0..own.range.len())
                    .map(|at| read(summary.device + at * 8))
                    .eq(own.words.iter().copied())
            );
        }
        assert!(
            (0..WORDS)
                .map(|at| read(memory.start + at * 8))
                .eq(model.host.iter().copied()),
            "step {step}"
        );
    }
    let count = |word| log.0.borrow().iter().filter(|&&own| own == word).count();
    assert_eq!(count("mapped") - count("unmapped"), model.mappings.len());
    assert!(
        refusals > 100
            && ["mapped", "skipped", "not found"]
                .map(count)
                .iter()
                .all(|&count| count > 100)
    );
}

/// A struct of a pointer and a number, the array that it points to, and a private word.
fn struct_with_array() -> (Span, Span, offload_mapping::List<Heap>) {
    let (holder, array, both) = (words(2), words(4), MapKind::TO | MapKind::FROM);
    write(holder.start, array.start);
    let private = Item {
        role: Role::Private,
        ..item(words(1), MapKind::TO)
    };
    let mut list = list_of(&[item(holder, both), item(array, both), private]);
    let (pointer, condition) = (Span::of_pointer(holder.start), Condition::IfNew);
    // SAFETY: the words are never freed.
    unsafe {
        list.attach(Attachment {
            pointer,
            value: array.start,
            pointee: array,
            condition,
            private: None,
            label: Name,
        })
    };
    (holder, array, list)
}

#[test]
fn an_attached_pointer_keeps_its_value_on_each_side() {
    let (holder, array, mut list) = struct_with_array();
    let (table, mut heap, log) = (Table::default(), Heap::default(), Log::default());
    table.enter(&mut list, &mut heap, &log).unwrap();
    assert_eq!(
        log.0.take(),
        [
            "mapped", "mapped", "counted", "copied", "counted", "copied", "private", "attached"
        ]
    );
    write(holder.start + 8, 7);
    table
        .update(&mut list_of(&[item(holder, MapKind::TO)]), &mut heap, &log)
        .unwrap();
    assert_eq!(
        [read(*list.value(0)), read(*list.value(0) + 8)],
        [*list.value(1), 7]
    );
    write(*list.value(0) + 8, 8);
    table.release(&mut list, &mut heap, &log).unwrap();
    assert_eq!(
        [read(holder.start), read(holder.start + 8)],
        [array.start, 8]
    );
    assert_eq!(heap.blocks, 0);
}

#[test]
fn a_failure_of_any_call_leaves_only_what_was_there() {
    for failing_call in 1.. {
        let (_, array, mut list) = struct_with_array();
        let (table, mut heap, log) = (Table::default(), Heap::default(), Log::default());
        table
            .enter(&mut list_of(&[item(array, MapKind::TO)]), &mut heap, &log)
            .unwrap();
        (heap.calls, heap.failing_call) = (0, failing_call);
        let outcome = (table.enter(&mut list, &mut heap, &log))
            .and_then(|()| table.release(&mut list, &mut heap, &log));
        let left = Vec::from_iter(
            table
                .summaries()
                .iter()
                .map(|own| (own.host, own.references)),
        );
        assert_eq!(
            (left, heap.blocks),
            (vec![(array, 1)], 1),
            "call {failing_call}"
        );
        if outcome.is_ok() {
            assert!(failing_call > 8);
            break;
        }
    }
}
