//! Variables of `declare target`, which several libraries may define: inline and template ones.
//!
//! The host's loader makes one variable of those, but the code of each image is bound to its own
//! copy. The first copy is the home, and is the one that is mapped. Each other copy is a mirror, which
//! is merged with the home before and after each kernel of its library. Kernels of two such libraries
//! take turns, so that neither misses what the other writes.

use anyhow::Result;
use offload_mapping::{Storage, Table};
use offload_support::loaded::Loaded;
use offload_support::span::Span;
use offload_support::sync::{Mutex, poll_until, poll_within_grace};
use offload_sys::Direction;

use crate::exit;
use crate::hardware::Hardware;
use crate::label::Label;
use crate::library::{self, Library};
use crate::queue::Queue;

#[derive(Default)]
pub struct Sharing(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each library: its id, and the device address of each variable whose home it is.
    homes: Vec<(usize, Vec<usize>)>,
    mirrors: Vec<Mirror>,
    /// The library whose kernels are running, and how many are.
    turn: (usize, u32),
    is_merging: bool,
}

#[derive(Clone)]
struct Mirror {
    library: usize,
    host: Span,
    label: Label,
    address: usize,
    home: usize,
    /// What the mirror and the home held after the last merge.
    agreed: Vec<u8>,
}

/// The first value of each of a library's globals that will be a mirror.
pub type Values = Vec<Option<Vec<u8>>>;

impl Sharing {
    /// Reads what `declare` needs from the device.
    pub fn examine(
        &self,
        hardware: &Hardware,
        table: &Table<Queue>,
        library: &Library,
        addresses: &[usize],
    ) -> Result<Values> {
        let values = library
            .globals
            .iter()
            .zip(addresses)
            .map(|(global, &address)| {
                let home = table.find(global.host.start, false);
                let is_shared = home.is_some_and(|home| {
                    (home.host, home.storage) == (global.host, Storage::Declared)
                });
                let is_writable = || {
                    Loaded::holding(global.host.start)
                        .is_some_and(|own| own.is_writable(global.host.start))
                };
                (is_shared && !global.is_indirect && is_writable())
                    .then(|| read(hardware, address, global.host.size))
                    .transpose()
            });
        values.collect()
    }

    /// Maps a library's variables, and makes mirrors of those that are mapped already.
    pub fn declare(
        &self,
        table: &Table<Queue>,
        library: &Library,
        addresses: &[usize],
        values: Values,
    ) {
        let (mut homes, mut mirrors) = (Vec::new(), Vec::new());
        for ((global, &address), value) in library.globals.iter().zip(addresses).zip(values) {
            // SAFETY: the image has the variable until `undeclare`.
            let declared = unsafe { table.declare(global.host, address, global.label) };
            match (declared, value) {
                (Ok(()), _) => homes.push(address),
                (Err(home), Some(agreed)) if home.device != address => {
                    let (library, host, label) = (library.id, global.host, global.label);
                    mirrors.push(Mirror {
                        library,
                        host,
                        label,
                        address,
                        home: home.device,
                        agreed,
                    });
                }
                (Err(_), _) => {}
            }
        }
        let mut state = self.0.lock();
        homes.sort_unstable();
        state.homes.push((library.id, homes));
        if !mirrors.is_empty() {
            // Threads may have noted that a kernel shares nothing.
            library::invalidate();
        }
        state.mirrors.append(&mut mirrors);
    }

    /// Undoes `declare`. Where another library has a mirror, that becomes the home.
    pub fn undeclare(
        &self,
        hardware: &Hardware,
        table: &Table<Queue>,
        library: &Library,
        addresses: &[usize],
        may_call: bool,
    ) -> Result<()> {
        let mut state = self.0.lock();
        state.mirrors.retain(|mirror| mirror.library != library.id);
        let homes = Vec::from_iter(
            state
                .homes
                .extract_if(.., |(id, _)| *id == library.id)
                .flat_map(|(_, homes)| homes),
        );
        drop(state);
        let mut merged = Ok(());
        for (global, &address) in library.globals.iter().zip(addresses) {
            if homes.binary_search(&address).is_err() {
                continue;
            }
            table.undeclare(global.host);
            let Some(mut heir) = self.0.lock().promote_mirror_of(address) else {
                continue;
            };
            if may_call {
                merged = merged.and(heir.merge(hardware));
            }
            // SAFETY: the heir's image has the variable until its own `undeclare`.
            let _ = unsafe { table.declare(heir.host, heir.address, heir.label) };
        }
        merged
    }

    /// Whether a library has a mirror, or the home of one.
    pub fn involves(&self, library: usize) -> bool {
        let state = self.0.lock();
        let homes = state.homes.iter().find(|(id, _)| *id == library);
        let is_home =
            |address| homes.is_some_and(|(_, homes)| homes.binary_search(address).is_ok());
        (state.mirrors.iter()).any(|mirror| mirror.library == library || is_home(&mirror.home))
    }

    /// Waits until no other library's kernels run, and brings this library's mirrors up to date.
    pub fn take_turn(&'static self, hardware: &'static Hardware, library: usize) -> Result<Turn> {
        self.wait_for(|state| {
            let is_free = state.turn.0 == library || state.turn.1 == 0;
            is_free.then(|| state.turn = (library, state.turn.1 + 1))
        });
        let turn = Turn {
            sharing: self,
            hardware,
            library,
        };
        turn.merge().map(|()| turn)
    }

    /// An exit handler may be waiting for a kernel or a merge that its own thread has left, and so it
    /// gives up on those after the grace period.
    fn wait_for<T>(&self, mut take: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut taken = None;
        loop {
            let mut is_taken = || {
                taken = taken.take().or_else(|| take(&mut self.0.lock()));
                taken.is_some()
            };
            poll_until(|| is_taken() || exit::has_begun());
            if !poll_within_grace(is_taken) {
                self.0.lock().forget_turns();
            }
            if let Some(taken) = taken {
                return taken;
            }
        }
    }

    pub fn lock_for_fork(&self) -> impl FnOnce(bool) {
        let mut state = self.0.lock_for_fork();
        move |is_child| {
            if is_child {
                state.forget_turns();
            }
        }
    }
}

impl State {
    fn forget_turns(&mut self) {
        (self.turn, self.is_merging) = ((0, 0), false);
    }

    /// Gives the first mirror of `home`, which the other mirrors then have as their home.
    fn promote_mirror_of(&mut self, home: usize) -> Option<Mirror> {
        let heir = self
            .mirrors
            .extract_if(.., |mirror| mirror.home == home)
            .next()?;
        for mirror in self.mirrors.iter_mut().filter(|mirror| mirror.home == home) {
            mirror.home = heir.address;
        }
        let (_, homes) = self.homes.iter_mut().find(|(id, _)| *id == heir.library)?;
        homes.insert(
            homes.partition_point(|&own| own < heir.address),
            heir.address,
        );
        Some(heir)
    }
}

/// While a turn lasts, only the kernels of one library run, among those that share variables.
pub struct Turn {
    sharing: &'static Sharing,
    hardware: &'static Hardware,
    library: usize,
}

impl Turn {
    /// Makes the library's mirrors and their homes agree.
    pub fn merge(&self) -> Result<()> {
        let mut mirrors = self.sharing.wait_for(|state| {
            let own = state
                .mirrors
                .iter()
                .filter(|mirror| mirror.library == self.library);
            (!std::mem::replace(&mut state.is_merging, true)).then(|| Vec::from_iter(own.cloned()))
        });
        let merged = mirrors
            .iter_mut()
            .try_for_each(|mirror| mirror.merge(self.hardware));
        let mut state = self.sharing.0.lock();
        state.is_merging = false;
        for merged in mirrors {
            if let Some(mirror) = state
                .mirrors
                .iter_mut()
                .find(|own| own.address == merged.address)
            {
                mirror.agreed = merged.agreed;
            }
        }
        merged
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let turn = &mut self.sharing.0.lock().turn;
        turn.1 = turn.1.saturating_sub(1);
    }
}

impl Mirror {
    /// Each byte that has changed on one side goes to the other. No other byte is written, since a
    /// kernel of the same library may be running.
    fn merge(&mut self, hardware: &Hardware) -> Result<()> {
        let [own, home] =
            [self.address, self.home].map(|address| read(hardware, address, self.host.size));
        let (own, home, mut at) = (own?, home?, 0);
        let has_changed_here = |index: usize| own[index] != self.agreed[index];
        let sides = Vec::from_iter(
            (0..own.len())
                .map(|index| (own[index] != home[index]).then(|| has_changed_here(index))),
        );
        for run in sides.chunk_by(PartialEq::eq) {
            let (source, to) = match run[0] {
                Some(true) => (&own, Some(self.home)),
                Some(false) => (&home, Some(self.address)),
                None => (&own, None),
            };
            let bytes = &source[at..at + run.len()];
            if let Some(to) = to {
                // SAFETY: both copies of the variable have its size.
                unsafe {
                    (hardware.handle()).copy_implicit(to + at, Span::of(bytes), Direction::ToDevice)
                }?;
            }
            self.agreed[at..at + run.len()].copy_from_slice(bytes);
            at += run.len();
        }
        Ok(())
    }
}

/// `address` is that of a variable with `size` bytes.
fn read(hardware: &Hardware, address: usize, size: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    let to = bytes.as_mut_ptr().expose_provenance();
    // SAFETY: both ends have that size.
    unsafe { (hardware.handle()).copy_implicit(to, Span::new(address, size), Direction::ToHost) }?;
    Ok(bytes)
}
