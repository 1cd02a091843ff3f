//! What the runtime is doing on this thread, which a backend's functions are not told.

use std::cell::{Cell, RefCell};

use offload_support::span::Span;

use crate::place::{Site, Source};
use crate::protocol::{Loan, read_own};

/// The values, the pointers to them, and a launch environment.
const MOST_LOANS: usize = 3;
/// No region has more pointers, and a loop of other constructs must not grow the list for ever.
const MOST_STRAYS: usize = 1024;

#[derive(Clone, Copy)]
struct Region {
    source: Source,
    loans: [Span; MOST_LOANS],
}

/// A pointer that a region takes, and that leads into no mapping.
#[derive(Clone, Copy)]
pub struct Stray {
    pub source: Source,
    pub value: usize,
}

thread_local! {
    static REGION: Cell<Option<Region>> = const { Cell::new(None) };
    static CALLER: Cell<Site> = const { Cell::new(Site::Unknown) };
    static STRAYS: RefCell<Vec<Stray>> = const { RefCell::new(Vec::new()) };
}

/// Comes before the launch of a region's kernel.
pub fn enter_region(source: Source) {
    REGION.set(Some(Region {
        source,
        loans: [Span::default(); MOST_LOANS],
    }));
}

/// Lets that kernel read these words of the runtime's, which last until the launch is over.
pub fn lend<T>(words: &[T]) {
    REGION.set(REGION.get().map(|mut region| {
        region.loans.rotate_right(1);
        region.loans[0] = Span::of(words);
        region
    }));
}

pub fn take_region() -> Option<(Source, Vec<Loan>)> {
    let Region { source, loans } = REGION.take()?;
    let loans = loans
        .into_iter()
        .filter(|loan| !loan.is_empty())
        .map(|loan| {
            let mut bytes = vec![0; loan.size];
            read_own(loan.start, &mut bytes);
            let words = bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(usize::from_ne_bytes);
            Loan {
                start: loan.start,
                words: words.collect(),
            }
        });
    Some((source, loans.collect()))
}

/// While the result lasts, this thread serves the program's call that returns to `caller`.
pub fn enter_routine(caller: usize) -> impl Drop {
    struct Routine;
    impl Drop for Routine {
        fn drop(&mut self) {
            CALLER.set(Site::Unknown);
        }
    }
    CALLER.set(caller.checked_sub(1).map_or(Site::Unknown, Site::Host));
    Routine
}

pub fn caller() -> Site {
    CALLER.get()
}

pub fn note_stray(stray: Stray) {
    // A destructor's region comes after the thread's own data is gone, and only loses a name.
    let _ = STRAYS.try_with(|strays| {
        let mut strays = strays.borrow_mut();
        let is_of_other =
            |last: &Stray| Site::of_construct(last.source) != Site::of_construct(stray.source);
        if strays.len() == MOST_STRAYS || strays.last().is_some_and(is_of_other) {
            strays.clear();
        }
        strays.push(stray);
    });
}

pub fn take_strays(region: Source) -> Vec<Stray> {
    let mut strays = STRAYS.try_with(RefCell::take).unwrap_or_default();
    strays.retain(|stray| stray.source.line == region.line);
    strays
}
