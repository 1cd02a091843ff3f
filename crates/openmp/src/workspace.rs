//! What a construct works in. Each thread keeps one workspace for its next construct, so a warm
//! construct allocates nothing and takes no lock to find its kernel.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;

use anyhow::Result;
use offload_mapping::List;
use offload_support::process::ThreadKey;
use rustc_hash::FxHashMap;

use crate::device::{Device, Kernel};
use crate::label::{Label, Text};
use crate::library;
use crate::queue::Queue;

/// A construct's clauses, as the runtime needs them.
#[derive(Default)]
pub struct Items {
    pub list: List<Queue>,
    /// A kernel's arguments, or the addresses that a data construct returns.
    pub arguments: Vec<Argument>,
    pointers: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Argument {
    Literal(usize),
    /// The value of the item at this index of the list.
    Item(usize),
}

impl Argument {
    #[inline(always)]
    fn value<'a>(&'a self, list: &'a List<Queue>) -> &'a usize {
        match self {
            Self::Literal(value) => value,
            Self::Item(index) => list.value(*index),
        }
    }
}

impl Items {
    /// After entering.
    #[inline(always)]
    pub fn value<'a>(&'a self, argument: &'a Argument) -> &'a usize {
        argument.value(&self.list)
    }

    /// After entering: the address of the value of `first`, and then that of each argument.
    #[inline(always)]
    pub fn point_to_values<'a>(&'a mut self, first: &'a Argument) -> &'a [usize] {
        self.pointers.resize(1 + self.arguments.len(), 0);
        let address =
            |own: &Argument| std::ptr::from_ref(own.value(&self.list)).expose_provenance();
        self.pointers[0] = address(first);
        for (pointer, argument) in self.pointers[1..].iter_mut().zip(&self.arguments) {
            *pointer = address(argument);
        }
        &self.pointers
    }
}

#[derive(Default)]
pub struct Workspace {
    pub items: Items,
    /// What a kernel's launch environment is filled from.
    pub environment: [usize; 2],
    pub kernels: Kernels,
}

/// The kernels that a workspace has served, by device and host address, each with its region's site.
#[derive(Default)]
pub struct Kernels {
    generation: u64,
    known: FxHashMap<(i32, usize), (Kernel, Text)>,
}

impl Kernels {
    #[inline(always)]
    pub fn get(
        &mut self,
        device: &Device,
        address: usize,
        region: Label,
    ) -> Result<&(Kernel, Text)> {
        use std::collections::hash_map::Entry;
        let generation = library::generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.known.clear();
        }
        Ok(match self.known.entry((device.number(), address)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(look_up(device, address, region)?),
        })
    }
}

#[cold]
fn look_up(device: &Device, address: usize, region: Label) -> Result<(Kernel, Text)> {
    let kernel = device.kernel(address)?;
    let site = region.site_of_region(&kernel.name);
    Ok((kernel, site))
}

/// It has no destructor of Rust's, since constructs also come from the thread's own destructors.
#[derive(Default)]
struct Spare {
    workspace: Cell<Option<Box<Workspace>>>,
    will_be_freed: Cell<bool>,
}

thread_local! {
    static SPARE: ManuallyDrop<Spare> = const { ManuallyDrop::new(Spare { workspace: Cell::new(None), will_be_freed: Cell::new(false) }) };
}

impl Workspace {
    #[inline(always)]
    pub fn take() -> Box<Self> {
        SPARE
            .with(|spare| spare.workspace.take())
            .unwrap_or_default()
    }

    #[inline(always)]
    pub fn put_back(self: Box<Self>) {
        extern "C" fn free(_: *mut c_void) {
            SPARE.with(|spare| (spare.will_be_freed.set(false), spare.workspace.set(None)));
        }
        static THREAD_EXIT: ThreadKey = ThreadKey::new(free);
        SPARE.with(|spare| {
            spare.workspace.set(Some(self));
            if !spare.will_be_freed.replace(true) {
                THREAD_EXIT.set(std::ptr::dangling_mut());
            }
        });
    }
}
