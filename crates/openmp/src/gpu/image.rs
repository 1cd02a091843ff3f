//! What is read from a GPU image's own bytes, which spares the device a copy for each fact.

use anyhow::{Context, Result, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::geometry::Configuration;

pub struct Image<'a>(ElfFile64<'a, LittleEndian>);

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = ElfFile64::parse(bytes).context("the image is no ELF file")?;
        Ok(Self(file))
    }

    fn names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.0
            .symbols()
            .filter_map(|symbol| symbol.name_bytes().ok())
    }

    /// By the name of each kernel. An `ompx_bare` one has none.
    pub fn configurations(&self) -> FxHashMap<Vec<u8>, Configuration> {
        let configurations = self.0.symbols().filter_map(|symbol| {
            let kernel = symbol
                .name_bytes()
                .ok()?
                .strip_suffix(b"_kernel_environment")?;
            let section = self.0.section_by_index(symbol.section_index()?).ok()?;
            let bytes = section.data_range(symbol.address(), symbol.size()).ok()??;
            Some((kernel.into(), Configuration::read(bytes)?))
        });
        configurations.collect()
    }

    /// Whether an image for NVIDIA has constructors (`init`) or destructors (`fini`).
    pub fn has_array(&self, phase: &str) -> bool {
        let prefix = format!("__{phase}_array_object_");
        self.names().any(|name| name.starts_with(prefix.as_bytes()))
    }

    /// Refuses an image that has functions of LLVM's GPU libc and the client that they reach the host
    /// through. Clang 22 also leaves that client in images that never use it; then this gives true.
    pub fn check_libc(&self) -> Result<bool> {
        let is_client =
            |name: &[u8]| matches!(name, b"__llvm_rpc_client" | b"__llvm_libc_rpc_client");
        let is_of_libc = |name: &[u8]| memchr::memmem::find(name, b"__llvm_libc").is_some();
        let has_client = self.names().any(is_client);
        ensure!(
            !has_client || !self.names().any(is_of_libc),
            "its kernels call LLVM's GPU libc, such as printf, which only LLVM's runtime serves"
        );
        Ok(has_client)
    }
}
