//! What is read from a GPU image's own bytes, which spares the device a copy for each fact.

use anyhow::{Context, Result};
use memchr::memmem;
use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::geometry::Configuration;
use crate::dialect::Rpc;
use crate::hardware::Vendor;

const KERNEL_PREFIX: &[u8] = b"__omp_offloading_";

pub struct Image<'a>(ElfFile64<'a, LittleEndian>);

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = ElfFile64::parse(bytes).context("the image is no ELF file")?;
        Ok(Self(file))
    }

    /// A stripped image has only its dynamic symbols.
    fn symbols(&self) -> impl Iterator<Item = (&'a [u8], ElfSymbol64<'a, '_, LittleEndian>)> {
        let symbols = if self.is_stripped() {
            self.0.dynamic_symbols()
        } else {
            self.0.symbols()
        };
        symbols.filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol)))
    }

    fn is_stripped(&self) -> bool {
        self.0.symbol_table().is_none()
    }

    fn names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.symbols().map(|(name, _)| name)
    }

    /// By the name of each kernel that uses OpenMP's device runtime, as all but `ompx_bare` ones
    /// do. The value is None if the kernel's environment is missing.
    pub fn configurations(&self, vendor: Vendor) -> FxHashMap<Vec<u8>, Option<Configuration>> {
        let kernels = self
            .names()
            .filter_map(|name| name.strip_suffix(b"_dynamic_environment"));
        let mut configurations = FxHashMap::from_iter(kernels.map(|kernel| (kernel.into(), None)));
        let regions = Vec::from_iter(self.names().filter(|name| is_parallel_region(name)));
        let hides_regions = vendor == Vendor::Amd && self.has_nameless_constant();
        for (name, symbol) in self.symbols() {
            let Some(kernel) = name.strip_suffix(b"_kernel_environment") else {
                continue;
            };
            let section = symbol
                .section_index()
                .and_then(|index| self.0.section_by_index(index).ok());
            let bytes = section
                .and_then(|section| section.data_range(symbol.address(), symbol.size()).ok()?);
            let configuration = bytes.and_then(Configuration::read).map(|mut own| {
                // A region outside all kernels may be reached from any of them.
                let reaches = |region: &&[u8]| {
                    region.starts_with(kernel) || !region.starts_with(KERNEL_PREFIX)
                };
                own.may_be_parallel = self.is_stripped()
                    || regions.iter().any(reaches)
                    || hides_regions && own.has_own_state_machine;
                own
            });
            configurations.insert(kernel.into(), configuration);
        }
        configurations
    }

    /// If a kernel has a state machine of its own, the optimiser may inline a parallel region there,
    /// and leave only a constant byte that stands for it. On AMD that byte has no symbol.
    fn has_nameless_constant(&self) -> bool {
        let Some(section) = self.0.section_by_name(".rodata") else {
            return false;
        };
        let mut bytes =
            Vec::from_iter(section.data().unwrap_or_default().iter().copied().map(Some));
        for (_, symbol) in self
            .symbols()
            .filter(|(_, symbol)| symbol.section_index() == Some(section.index()))
        {
            let start = symbol.address().wrapping_sub(section.address()) as usize;
            bytes
                .iter_mut()
                .skip(start)
                .take(symbol.size() as usize)
                .for_each(|byte| *byte = None);
        }
        // The byte is zero, and does not end a string.
        let before = [None].into_iter().chain(bytes.iter().copied());
        let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        before
            .zip(&bytes)
            .any(|(before, &byte)| byte == Some(0) && !before.is_some_and(is_text))
    }

    /// Whether an image for NVIDIA has constructors (`init`) or destructors (`fini`).
    pub fn has_array(&self, phase: &str) -> bool {
        let prefix = format!("__{phase}_array_object_");
        self.names().any(|name| name.starts_with(prefix.as_bytes()))
    }

    /// The protocol by which the image calls the host, if it does. An unoptimised image keeps the client
    /// of OpenMP's device runtime even if nothing calls that, but it would keep the callers too.
    pub fn rpc(&self) -> Option<Rpc> {
        const CALLERS: [&[u8]; 7] = [
            b"__llvm_omp_host_call",
            b"fprintf",
            b"fputs",
            b"fwrite",
            b"puts",
            b"exit",
            b"abort",
        ];
        let has = |wanted: &[u8]| self.names().any(|name| name == wanted);
        let is_caller =
            |name| CALLERS.contains(&name) || memmem::find(name, b"__llvm_libc").is_some();
        let is_left_over = has(b"__kmpc_target_init") && !self.names().any(is_caller);
        Rpc::ALL
            .into_iter()
            .find(|rpc| !is_left_over && has(rpc.client_symbol().to_bytes()))
    }
}

/// Whether a symbol is the function through which workers enter a parallel region, or stands for that.
fn is_parallel_region(name: &[u8]) -> bool {
    let has = |part: &[u8]| memmem::find(name, part).is_some();
    has(b"omp_outlined") && has(b"_wrapper") || has(b"omp_par")
}
