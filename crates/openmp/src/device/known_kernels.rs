//! The kernels that one thread has launched on a device, so that it finds them again with no lock.

use anyhow::Result;

use super::{Device, Kernel};
use crate::dialect::{Convention, Version};
use crate::label::{Label, Text};
use crate::{library, sanitizer};

/// The host addresses of a library's kernels are mostly neighbouring bytes, so their low bits differ.
const HINTS: usize = 256;

pub struct Known {
    address: usize,
    pub kernel: Kernel,
    /// The site of its region.
    pub site: Text,
    pub convention: Convention,
    /// Its launch is one call, with nothing before or after.
    pub is_plain: bool,
}

pub struct KnownKernels {
    /// That of the libraries when the kernels were looked up.
    generation: u64,
    /// In ascending order of their addresses.
    all: Vec<Known>,
    /// For each value of an address's low bits, the index in `all` to try first.
    hints: [u16; HINTS],
}

impl Default for KnownKernels {
    fn default() -> Self {
        Self {
            generation: 0,
            all: Vec::new(),
            hints: [0; HINTS],
        }
    }
}

impl KnownKernels {
    /// `address` is the host address that stands for the kernel of `region`, whose arguments have `version`.
    #[inline(always)]
    pub fn get(
        &mut self,
        device: &Device,
        address: usize,
        region: &Label,
        version: Version,
    ) -> Result<&Known> {
        let (generation, mut index) = (library::generation(), self.hints[address % HINTS].into());
        let is_there = (self.all.get::<usize>(index)).is_some_and(|known| known.address == address);
        if !is_there || self.generation != generation {
            index = self.look_up(device, address, *region, version)?;
        }
        Ok(&self.all[index])
    }

    /// Gives the kernel's index.
    #[cold]
    fn look_up(
        &mut self,
        device: &Device,
        address: usize,
        region: Label,
        version: Version,
    ) -> Result<usize> {
        let generation = library::generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.all.clear();
        }
        let index = self.all.partition_point(|known| known.address < address);
        if (self.all.get(index)).is_none_or(|known| known.address != address) {
            let kernel = device.kernel(address)?;
            let site = region.site_of_region(&kernel.name);
            self.all.insert(
                index,
                Known {
                    address,
                    convention: kernel.dialect.convention(version, device.gpu.is_some())?,
                    is_plain: is_plain(&kernel),
                    kernel,
                    site,
                },
            );
        }
        self.hints[address % HINTS] = index as u16;
        Ok(index)
    }
}

fn is_plain(kernel: &Kernel) -> bool {
    let is_one_call = kernel.profile.is_none() && kernel.league.is_none();
    is_one_call && !kernel.shares_variables && !sanitizer::is_on()
}
