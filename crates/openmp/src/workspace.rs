//! What a construct works in. Each thread keeps a workspace for its next construct on each device, so
//! a warm construct allocates nothing and takes no lock to find its kernel.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;

use anyhow::Result;
use offload_mapping::List;
use offload_support::process::ThreadKey;

use crate::device::{Device, KnownKernels};
use crate::devices::MAX_DEVICES;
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
        let address =
            |own: &Argument| std::ptr::from_ref(own.value(&self.list)).expose_provenance();
        let count = 1 + self.arguments.len();
        if self.pointers.len() < count {
            self.pointers.resize(count, 0);
        }
        let pointers = &mut self.pointers[..count];
        pointers[0] = address(first);
        for (pointer, argument) in pointers[1..].iter_mut().zip(&self.arguments) {
            *pointer = address(argument);
        }
        pointers
    }
}

pub struct Workspace {
    pub device: &'static Device,
    /// Before the items, so that its work is over when their blocks are dropped.
    pub queue: Queue,
    pub items: Items,
    /// What a kernel's launch environment is filled from.
    pub environment: [usize; 2],
    pub kernels: KnownKernels,
}

/// It has no destructor of Rust's, since constructs also come from the thread's own destructors.
struct Spares {
    /// By the number of their device.
    workspaces: [Cell<Option<Box<Workspace>>>; MAX_DEVICES],
    will_be_freed: Cell<bool>,
}

thread_local! {
    static SPARES: ManuallyDrop<Spares> = const {
        let workspaces = [const { Cell::new(None) }; MAX_DEVICES];
        ManuallyDrop::new(Spares { workspaces, will_be_freed: Cell::new(false) })
    };
}

impl Spares {
    #[inline(always)]
    fn of(&self, device: &Device) -> &Cell<Option<Box<Workspace>>> {
        &self.workspaces[device.number() as usize % MAX_DEVICES]
    }
}

impl Workspace {
    #[inline(always)]
    pub fn take(device: &'static Device) -> Result<Box<Self>> {
        (SPARES.with(|spares| spares.of(device).take())).map_or_else(|| Self::new(device), Ok)
    }

    #[cold]
    fn new(device: &'static Device) -> Result<Box<Self>> {
        Ok(Box::new(Self {
            device,
            queue: device.queue()?,
            items: Items::default(),
            environment: [0; 2],
            kernels: KnownKernels::default(),
        }))
    }

    #[inline(always)]
    pub fn put_back(self: Box<Self>) {
        extern "C" fn free(_: *mut c_void) {
            SPARES.with(|spares| {
                spares.will_be_freed.set(false);
                (spares.workspaces.iter().filter_map(Cell::take)).for_each(Workspace::retire);
            });
        }
        static THREAD_EXIT: ThreadKey = ThreadKey::new(free);
        let (replaced, will_be_freed) = SPARES.with(|spares| {
            let replaced = spares.of(self.device).replace(Some(self));
            (replaced, spares.will_be_freed.replace(true))
        });
        if let Some(replaced) = replaced {
            replaced.retire();
        }
        if !will_be_freed {
            THREAD_EXIT.set(std::ptr::dangling_mut());
        }
    }

    /// Drops the workspace, and calls no library for that.
    #[cold]
    #[allow(clippy::boxed_local, reason = "a workspace is large, and always boxed")]
    fn retire(mut self: Box<Self>) {
        self.queue.shelve_parcels();
    }

    /// Drops this thread's spare workspace, and so gives back the parcels that it is filling.
    pub fn discard(device: &Device) {
        SPARES.with(|spares| spares.of(device).set(None));
    }
}
