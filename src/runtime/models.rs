//! loom's models of stream progress and of the memory cache.

use std::ffi::CStr;
use std::sync::Arc;

use loom::thread;

use super::cache::{Cache, Request, fast_path};
use super::driver::{Driver, OwnedStream};
use super::progress::{BusyStreams, Progress, Queue};
use crate::Result;
use crate::backend::*;
use crate::error::bail;
use crate::lockfree::Handle;
use crate::lockfree::models::{Tally, check};
use crate::sync::{AtomicBool, Ordering::*};

const DEVICE: Handle = Handle(1);

/// A device with room for one block, whose stream's work ends only when it is waited for.
#[derive(Default)]
struct OneBlock {
    properties: Properties,
    is_allocated: AtomicBool,
    is_busy: AtomicBool,
    has_lost_its_stream: AtomicBool,
}

macro_rules! unsupported {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)+) => { $(
        unsafe fn $name(&self $(, _: $parameter)*) -> Result<$result> {
            bail!(Unsupported, "the models make no such call");
        }
    )+ };
}

unsafe impl Backend for OneBlock {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn open(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn stream_create(&self) -> Result<RawStream> {
        Ok(RawStream(1))
    }

    unsafe fn stream_destroy(&self, _: RawStream) -> Result<()> {
        self.has_lost_its_stream.store(true, Release);
        Ok(())
    }

    unsafe fn stream_synchronize(&self, _: RawStream) -> Result<()> {
        assert!(!self.has_lost_its_stream.load(Acquire));
        self.is_busy.store(false, Release);
        Ok(())
    }

    unsafe fn stream_query(&self, _: RawStream) -> Result<bool> {
        assert!(!self.has_lost_its_stream.load(Acquire));
        Ok(!self.is_busy.load(Acquire))
    }

    unsafe fn alloc(&self, _: MemoryKind, _: usize) -> Result<Address> {
        match self.is_allocated.swap(true, AcqRel) {
            true => bail!(OutOfMemory, "the one block is taken"),
            false => Ok(1 << 12),
        }
    }

    unsafe fn free(&self, _: MemoryKind, _: Address) -> Result<()> {
        assert!(!self.is_busy.load(Acquire), "queued work touches the block");
        assert!(self.is_allocated.swap(false, AcqRel));
        Ok(())
    }

    unsupported! {
        close() -> ();
        stream_wait(RawStream, RawEvent) -> ();
        stream_call(RawStream, HostFunction) -> ();
        event_create(bool) -> RawEvent;
        event_destroy(RawEvent) -> ();
        event_record(RawEvent, RawStream) -> ();
        event_synchronize(RawEvent) -> ();
        event_query(RawEvent) -> bool;
        copy(RawStream, CopySpan, Direction) -> ();
        copy_peer(RawStream, CopySpan, &dyn Backend) -> ();
        fill(RawStream, Address, Pattern, usize) -> ();
        module_load(&[u8], crate::binary::ImageKind) -> RawModule;
        module_unload(RawModule) -> ();
        module_kernel(RawModule, &CStr) -> KernelDescription;
        module_global(RawModule, &CStr) -> (Address, usize);
        launch(RawStream, &KernelDescription, &Launch) -> ();
    }
}

struct Rig {
    cache: Cache,
    device: Arc<OneBlock>,
    busy: Arc<BusyStreams>,
    progress: Arc<Progress>,
    uses: Tally,
}

impl Rig {
    fn new() -> (Arc<Self>, Arc<Queue>) {
        let mut device = OneBlock::default();
        device.properties.alignment = 256;
        let (device, busy) = (Arc::new(device), Arc::<BusyStreams>::default());
        let driver = Driver::open(device.clone()).unwrap();
        let (queue, progress) = Progress::of(OwnedStream::new(&driver).unwrap());
        let rig = Self {
            cache: Cache::new(DEVICE, &device.properties, driver, busy.clone()),
            uses: Tally::default(),
            device,
            busy,
            progress,
        };
        (Arc::new(rig), queue)
    }

    fn beside(self: &Arc<Self>, work: impl FnOnce(&Self) + 'static) -> thread::JoinHandle<()> {
        let rig = self.clone();
        thread::spawn(move || work(&rig))
    }

    fn queue_work(&self) {
        self.device.is_busy.store(true, Release);
        self.progress.take_ticket(&self.busy);
    }

    fn alloc(&self, size: usize) -> Result<Address> {
        let request = Request {
            size,
            ..Request::default()
        };
        fast_path::alloc(DEVICE, request, 0).map_or_else(|| self.cache.alloc(request, 0, None), Ok)
    }

    fn free(&self, block: Address) {
        if !fast_path::free(DEVICE, block) {
            self.cache.free(block, &self.busy.fence()).unwrap();
        }
    }
}

#[test]
fn a_stream_that_gets_work_while_it_is_unlisted_stays_in_later_fences() {
    check(4, || {
        let (rig, queue) = Rig::new();
        rig.queue_work();
        rig.progress.wait(&queue.stream).unwrap();
        let other = rig.beside(Rig::queue_work);
        rig.busy.fence();
        other.join().unwrap();
        assert_eq!(rig.busy.fence().len(), 1);
    });
}

#[test]
fn a_trim_waits_for_a_stream_that_is_being_destroyed() {
    check(2, || {
        let (rig, queue) = Rig::new();
        let block = rig.alloc(256).unwrap();
        rig.queue_work();
        rig.free(block);
        let other = rig.beside(|rig| rig.cache.trim(0));
        rig.progress.drain(&queue.stream);
        rig.progress.retire(queue, &rig.busy);
        assert!(rig.device.has_lost_its_stream.load(Acquire));
        other.join().unwrap();
        assert!(!rig.device.is_allocated.load(Acquire));
    });
}

#[test]
fn a_cached_block_has_one_owner_at_a_time() {
    check(2, || {
        let (rig, _queue) = Rig::new();
        rig.free(rig.alloc(256).unwrap());
        let owners = Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let counted = owners.clone();
        let use_once = move |rig: &Rig| {
            if let Ok(block) = rig.alloc(256) {
                rig.uses.add();
                counted.fetch_add(1, Relaxed);
                rig.free(block);
            }
        };
        let other = rig.beside(use_once.clone());
        use_once(&rig);
        other.join().unwrap();
        assert_eq!(rig.uses.get(), owners.load(Relaxed));
    });
}

#[test]
fn an_allocation_does_not_fail_while_another_thread_empties_the_cache() {
    check(2, || {
        let (rig, _queue) = Rig::new();
        rig.free(rig.alloc(256).unwrap());
        let other = rig.beside(|rig| rig.cache.trim(0));
        rig.alloc(512).unwrap();
        other.join().unwrap();
    });
}
