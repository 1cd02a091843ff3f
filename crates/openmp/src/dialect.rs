//! All that differs between compilers. It is decided once for each library, as the library registers.

use std::ffi::CStr;

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

const OLDEST_SERVED: u32 = 18;
/// The start of LLVM's offload binary.
const CONTAINER_MAGIC: &[u8] = &[0x10, 0xff, 0x10, 0xad];

/// What the code of one library needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// Clang 16 to 18 all say version 2, but only the kernels of 18 take a launch environment.
    reads_version_2: bool,
    /// Whether the offsets of a strided section are in bytes, as from clang 23, and not indices.
    /// None if the library has code of both sorts.
    pub has_byte_offsets: Option<bool>,
    /// The fewest wavefronts with which a generic kernel on AMD runs its parallel regions. From
    /// clang 22 the main thread runs them if it has no workers.
    pub generic_wavefronts: u32,
    /// Code object version 4 from clang 22 gives wrong results.
    pub runs_code_object_4: bool,
}

impl Dialect {
    /// An image need not name its compiler. The entries of clang 20 and later are longer, though.
    pub fn of<'a>(images: impl Iterator<Item = &'a [u8]>, has_long_entries: bool) -> Result<Self> {
        let images = Vec::from_iter(images);
        let comments = Vec::from_iter(images.iter().copied().filter_map(comment_of));
        let mut dialect = Self::of_comments(&comments, has_long_entries)?;
        // Up to clang 17 an image is registered within its container, which hides its comment.
        dialect.reads_version_2 &= !images
            .iter()
            .any(|image| image.starts_with(CONTAINER_MAGIC));
        Ok(dialect)
    }

    fn of_comments(comments: &[&[u8]], has_long_entries: bool) -> Result<Self> {
        ensure!(
            (comments.iter()).all(|comment| memmem::find(comment, b"AMD clang version").is_none()),
            "it is from ROCm's compiler, which this runtime does not serve; use ROCm's own runtime"
        );
        let releases = || comments.iter().flat_map(|comment| releases_in(comment));
        let newest = releases()
            .max()
            .unwrap_or(if has_long_entries { 20 } else { 19 });
        let oldest = releases().min().unwrap_or(newest);
        ensure!(
            newest >= OLDEST_SERVED,
            "it is from clang {newest}, and {}",
            older_are_unserved()
        );
        Ok(Self {
            reads_version_2: oldest >= OLDEST_SERVED,
            has_byte_offsets: ((oldest >= 23) == (newest >= 23)).then_some(newest >= 23),
            generic_wavefronts: if newest < 22 { 2 } else { 1 },
            runs_code_object_4: newest < 22,
        })
    }

    /// `version` is that of a region's arguments. Objects from several compilers can be linked into
    /// one library, so each region says its own.
    pub fn convention(self, version: Version, is_gpu: bool) -> Result<Convention> {
        match version.0 {
            2 if !self.reads_version_2 => bail!(
                "its library has code from clang 17 or earlier, and {}",
                older_are_unserved()
            ),
            2 | 3 => Ok(Convention::ByValue),
            // The launch environment of clang 23's GPU code is laid out in a way that we have not seen.
            _ if is_gpu => bail!(
                "kernel arguments of version 5 (clang 23) run only on the host's devices; on a GPU they need LLVM's runtime"
            ),
            _ => Ok(Convention::ByReference),
        }
    }
}

pub fn older_are_unserved() -> String {
    format!("this runtime serves clang {OLDEST_SERVED} and later; use that compiler's own runtime")
}

/// A version of a region's arguments whose layout is known.
#[derive(Clone, Copy)]
pub struct Version(u32);

impl Version {
    #[inline]
    pub fn new(number: u32) -> Result<Self> {
        match number {
            2 | 3 | 5 => Ok(Self(number)),
            1 => bail!("it is from clang 15, and {}", older_are_unserved()),
            _ => bail!(
                "kernel arguments of version {number} are not known to this runtime, which reads \
                 versions 2 and 3 (clang 18 to 22) and version 5 (clang 23)"
            ),
        }
    }
}

/// How a kernel takes its arguments.
#[derive(Clone, Copy)]
pub enum Convention {
    /// Clang 18 to 22: a launch environment, and then each value.
    ByValue,
    /// Clang 23: one array of pointers to the values, which already end with the environment.
    ByReference,
}

impl Convention {
    /// `pointers` are the addresses of the launch environment and then of each value. Calls `launch` with
    /// the address of each of the kernel's arguments.
    #[inline(always)]
    pub fn pass<T>(self, pointers: &[usize], launch: impl FnOnce(&[usize]) -> T) -> T {
        let (array, pointer);
        launch(match self {
            Self::ByValue => pointers,
            Self::ByReference => {
                array = pointers[1..].as_ptr().expose_provenance();
                pointer = [(&raw const array).expose_provenance()];
                &pointer
            }
        })
    }
}

/// The protocol by which LLVM's GPU libc calls the host. An image's symbols tell which it speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rpc {
    Llvm19,
    /// LLVM 20 to 22.
    Llvm20,
}

impl Rpc {
    pub const ALL: [Self; 2] = [Self::Llvm19, Self::Llvm20];

    pub fn client_symbol(self) -> &'static CStr {
        match self {
            Self::Llvm19 => c"__llvm_libc_rpc_client",
            Self::Llvm20 => c"__llvm_rpc_client",
        }
    }

    /// Whether that symbol is a pointer to the client, and not the client itself.
    pub fn names_client_by_pointer(self) -> bool {
        self == Self::Llvm19
    }

    /// Whether `malloc` on NVIDIA calls the host. From 20 it is CUDA's own.
    pub fn allocates_on_nvidia(self) -> bool {
        self == Self::Llvm19
    }

    /// The number that LLVM 19 has for a call, or would have.
    pub fn call_number(self, opcode: u32) -> Option<u32> {
        const LIBC: u32 = (b'c' as u32) << 24;
        const OPENMP_HOST_CALL: u32 = (b'o' as u32) << 24;
        match (self, opcode) {
            (Self::Llvm19, _) => Some(opcode & 0xffff),
            (Self::Llvm20, OPENMP_HOST_CALL) => Some(12),
            (Self::Llvm20, _) => opcode.checked_sub(LIBC),
        }
    }
}

fn comment_of(image: &[u8]) -> Option<&[u8]> {
    let file = ElfFile64::<LittleEndian>::parse(image).ok()?;
    file.section_by_name(".comment")?.data().ok()
}

/// The major releases of clang and flang that a `.comment` section names.
fn releases_in(comment: &[u8]) -> impl Iterator<Item = u32> {
    const PREFIX: &str = "lang version ";
    memmem::find_iter(comment, PREFIX).filter_map(|at| {
        let mut numbers = comment[at + PREFIX.len()..].split(|byte| !byte.is_ascii_digit());
        str::from_utf8(numbers.next()?).ok()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialect(comment: &str) -> Result<Dialect> {
        Dialect::of_comments(&[comment.as_bytes()], false)
    }

    #[test]
    fn compilers_that_are_not_served_are_named() {
        let refusal = |comment| dialect(comment).unwrap_err().to_string();
        assert!(refusal("GCC: 12.2\0clang version 17.0.6").contains("clang 17"));
        assert!(refusal("AMD clang version 20.0.0git").contains("ROCm"));
    }

    #[test]
    fn version_2_is_read_only_where_no_older_clang_can_have_written_it() {
        let is_read = |comment| {
            dialect(comment)
                .unwrap()
                .convention(Version(2), false)
                .is_ok()
        };
        assert!(is_read("clang version 18.1.8\0clang version x"));
        assert!(!is_read(
            "clang version 17.0.6\0Debian clang version 19.1.7"
        ));
    }

    #[test]
    fn offsets_are_in_doubt_in_a_mixed_library() {
        let comments = [
            "flang version 22.1",
            "clang version 23.1",
            "clang version 22\0clang version 23",
        ];
        let offsets = comments.map(|comment| dialect(comment).unwrap().has_byte_offsets);
        assert_eq!(offsets, [Some(false), Some(true), None]);
    }
}
