//! What a driver tells of a device, and of a pointer.

use std::ffi::c_uint;
use std::sync::atomic::Ordering::Relaxed;

use super::vendor::{Vendor, call, get, needed};
use super::{Gpu, devices};
use crate::Result;
use crate::backend::{Address, BlockInfo, MemoryKind, Property};
use crate::error::bail;

// The numbers of limits and of pointer attributes are the same in CUDA and HIP.
const STACK_LIMIT: c_uint = 0;
const HEAP_LIMIT: c_uint = 2;
const MEMORY_TYPE: c_uint = 2;
const IS_MANAGED: c_uint = 8;
const DEVICE_ORDINAL: c_uint = 9;
const RANGE_START: c_uint = 11;
const RANGE_SIZE: c_uint = 12;

fn limit_of(key: Property) -> c_uint {
    match key {
        Property::StackLimit => STACK_LIMIT,
        _ => HEAP_LIMIT,
    }
}

impl<V: Vendor> Gpu<V> {
    pub(super) fn read_property(&self, key: Property) -> Result<u64> {
        let (vendor, common) = (&*self.vendor, self.vendor.common());
        let is_current = vendor.current()? == self.context.load(Relaxed);
        let attribute = |which| devices::attribute(vendor, self.device, which).map(u64::from);
        Ok(match key {
            Property::FreeMemory => {
                let ask = needed(&common.free_memory, "measure its memory")?;
                self.inside(|| unsafe { get!(vendor, ask, (&mut 0)) })? as u64
            }
            Property::PciId => {
                let [domain, bus, device] = V::NUMBERS.pci.map(attribute);
                domain? << 16 | bus? << 8 | device? << 3
            }
            Property::ClockRate => attribute(V::NUMBERS.clock_khz)? * 1000,
            Property::TimerRate => match V::NUMBERS.timer_khz.map(attribute) {
                None => 1_000_000_000,
                Some(Ok(khz @ 1..)) => khz * 1000,
                Some(_) => bail!(Unsupported, "the driver is too old to say"),
            },
            Property::ThreadsPerUnit => self.properties.max_threads_per_unit.into(),
            Property::StackLimit | Property::HeapLimit => {
                let ask = needed(&common.limit, "read a limit")?;
                self.inside(|| unsafe { get!(vendor, ask, (limit_of(key))) })? as u64
            }
            Property::IsCurrent => is_current.into(),
        })
    }

    pub(super) fn write_property(&self, key: Property, value: u64) -> Result<()> {
        let (vendor, context) = (&*self.vendor, self.context.load(Relaxed));
        match key {
            Property::IsCurrent if vendor.current()? == context => Ok(()),
            Property::IsCurrent => vendor.set_current(context),
            _ => {
                let set = needed(&vendor.common().set_limit, "set a limit")?;
                self.inside(|| unsafe { call!(vendor, set, (limit_of(key), value as usize)) })
            }
        }
    }

    pub(super) fn block_at(&self, address: Address) -> Option<BlockInfo> {
        let vendor = Some(&*self.vendor).filter(|vendor| vendor.is_callable())?;
        let ask = vendor.common().pointer_attribute.as_ref()?;
        // Some values are narrower than a word, and fill its low end.
        let attribute = |which| unsafe { get!(vendor, ask, (which, address)) }.ok();
        (attribute(DEVICE_ORDINAL)? == self.properties.ordinal as usize).then_some(())?;
        let kind = match attribute(MEMORY_TYPE)? {
            _ if attribute(IS_MANAGED)? != 0 => MemoryKind::Managed,
            kind if kind == vendor.host_memory_type() => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        };
        let mut block = BlockInfo::new(attribute(RANGE_START)?, attribute(RANGE_SIZE)?, kind);
        vendor.correct(&mut block);
        Some(block)
    }
}
