use std::ffi::{CString, c_char, c_void};
use std::sync::OnceLock;

use super::boundary::{Out, OutStruct, array, guard, is_null, string};
use crate::Result;
use crate::abi::{self, *};
use crate::binary::{Binary, Entry, Image, Target};
use crate::error::error;
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::sync::global;

global! { static BINARIES: Table<Parsed, false> = Table::new(HandleKind::Binary); }

/// The lifetime is the caller's promise: the bytes outlast the handle.
pub struct Parsed {
    pub binary: Binary<'static>,
    texts: OnceLock<Box<[OnceLock<Texts>]>>,
}

/// An image's strings with their NULs, made when they are first asked for.
struct Texts {
    /// The triple, the arch, and then keys and values by turns.
    all: Vec<Vec<u8>>,
    pairs: Vec<offload_string_pair_t>,
}

// The pointers in `pairs` point into `all`, which never changes.
unsafe impl Send for Texts {}
unsafe impl Sync for Texts {}

impl Texts {
    fn of(image: &Image) -> Self {
        let target = [image.triple().as_bytes(), image.arch().as_bytes()];
        let strings = image.string_pairs().flat_map(|(key, value)| [key, value]);
        let terminated = |text: &[u8]| [text, b"\0"].concat();
        let all: Vec<Vec<u8>> = target.into_iter().chain(strings).map(terminated).collect();
        let pairs = all[2..].chunks(2).map(|pair| offload_string_pair_t {
            key: pair[0].as_ptr().cast(),
            value: pair[1].as_ptr().cast(),
            value_size: pair[1].len() - 1,
        });
        let pairs = pairs.collect();
        Self { all, pairs }
    }
}

impl Parsed {
    fn image(&self, index: usize) -> Result<&Image<'static>> {
        let images = self.binary.images();
        let missing = || error!(NotFound, "there is no image {index}, of {}", images.len());
        images.get(index).ok_or_else(missing)
    }

    fn texts(&self, index: usize) -> &Texts {
        let images = self.binary.images();
        let all = self
            .texts
            .get_or_init(|| images.iter().map(|_| OnceLock::new()).collect());
        all[index].get_or_init(|| Texts::of(&images[index]))
    }
}

#[inline]
pub fn pin(binary: offload_binary_t) -> Result<Pinned<'static, Parsed, false>> {
    BINARIES.pin(Handle(binary as u64))
}

/// Lists the device images in a file's bytes: LLVM offload binaries, clang bundles and NVIDIA
/// fatbins, alone or in ELF files, bitcode and archives, or one bare image. The list points into
/// the bytes, so they must stay until `binary_destroy`. They need no alignment.
///
/// Errors: INVALID_BINARY, naming the field and its offset; UNSUPPORTED, naming the kind of file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_parse(
    bytes: *const c_void,
    size: usize,
    binary: *mut offload_binary_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { Out::new(binary, "binary") }?;
        let binary = Binary::parse(unsafe { array(bytes.cast(), size, "bytes") }?)?;
        let texts = OnceLock::new();
        out.set(BINARIES.insert(Parsed { binary, texts })?.0 as _)
    })
}

/// Frees the list, and all that was inflated or handed out from it.
#[unsafe(no_mangle)]
pub extern "C" fn binary_destroy(binary: offload_binary_t) -> offload_status_t {
    guard(|| BINARIES.remove(Handle(binary as u64)).map(drop))
}

/// Counts the images, which are numbered from 0 in file order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_image_count(
    binary: offload_binary_t,
    count: *mut usize,
) -> offload_status_t {
    guard(|| unsafe { Out::new(count, "count") }?.set(pin(binary)?.binary.images().len()))
}

/// Describes an image, without inflating it.
///
/// Errors: NOT_FOUND if there is no such index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_image_info(
    binary: offload_binary_t,
    index: usize,
    info: *mut offload_image_info_t,
) -> offload_status_t {
    guard(|| {
        let (out, parsed) = (unsafe { OutStruct::new(info, "info") }?, pin(binary)?);
        let (image, texts) = (parsed.image(index)?, parsed.texts(index));
        out.set(offload_image_info_t {
            kind: image.kind() as u32,
            producer: image.producer() as u32,
            triple: texts.all[0].as_ptr().cast(),
            arch: texts.all[1].as_ptr().cast(),
            size: image.size(),
            strings: texts.pairs.as_ptr(),
            string_count: texts.pairs.len(),
            flags: image.flags(),
            is_compressed: image.compression().is_some().into(),
            unit: image.unit(),
            ..abi::blank()
        })
    })
}

/// Gives an image's bytes, valid until `binary_destroy`. They are within the parsed ones, unless
/// those are bitcode or the image is compressed: then the first call inflates it.
///
/// Errors: NOT_FOUND; INVALID_BINARY or OUT_OF_MEMORY if it cannot be inflated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_image_data(
    binary: offload_binary_t,
    index: usize,
    data: *mut *const c_void,
    size: *mut usize,
) -> offload_status_t {
    guard(|| {
        let (data, size) = unsafe { (Out::new(data, "data")?, Out::new(size, "size")?) };
        let parsed = pin(binary)?;
        let bytes = parsed.image(index)?.data()?;
        data.set(bytes.as_ptr().cast()).and(size.set(bytes.len()))
    })
}

/// Shows each of an image's kernels and globals to `visit`.
///
/// Errors: NOT_FOUND, INVALID_BINARY; UNSUPPORTED unless it is ELF, a cubin or PTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_image_symbols(
    binary: offload_binary_t,
    index: usize,
    visit: offload_symbol_visitor_t,
    user: *mut c_void,
) -> offload_status_t {
    guard(|| {
        let (visit, parsed) = (visit.ok_or_else(|| is_null("visit"))?, pin(binary)?);
        for symbol in parsed.image(index)?.symbols()? {
            let name = CString::new(&*symbol.name).unwrap_or_default();
            let symbol = offload_symbol_t {
                name: name.as_ptr(),
                size: symbol.size,
                kind: symbol.kind as u32,
                ..abi::blank()
            };
            unsafe { visit(user, &symbol) };
        }
        Ok(())
    })
}

/// Gives the index of the best image for a device: exact before compatible, machine code before
/// PTX. For a GPU `triple` may be null, and for a CPU `arch` may be.
///
/// Errors: NOT_FOUND, with what the binary has and why each image was passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_select(
    binary: offload_binary_t,
    triple: *const c_char,
    arch: *const c_char,
    index: *mut usize,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { Out::new(index, "index") }?;
        let parsed = pin(binary)?;
        out.set(unsafe { with_target(triple, arch, |target| parsed.binary.select(target)) }?)
    })
}

/// As `binary_select`, among the images of one unit. A library has a unit for each source file,
/// and a device needs an image of each. The last image has the highest `unit`.
///
/// Errors: NOT_FOUND if there is no such unit, or with why each of its images was passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_select_in_unit(
    binary: offload_binary_t,
    unit: usize,
    triple: *const c_char,
    arch: *const c_char,
    index: *mut usize,
) -> offload_status_t {
    guard(|| {
        let (out, parsed) = (unsafe { Out::new(index, "index") }?, pin(binary)?);
        let count = parsed.binary.unit_count();
        let missing = || error!(NotFound, "there is no unit {unit}, of {count}");
        let unit = parsed.binary.unit(unit).ok_or_else(missing)?;
        out.set(unsafe { with_target(triple, arch, |target| unit.select(target)) }?)
    })
}

unsafe fn with_target(
    triple: *const c_char,
    arch: *const c_char,
    select: impl FnOnce(&Target) -> Result<usize>,
) -> Result<usize> {
    let text = |text| {
        unsafe { string(text, "") }
            .unwrap_or_default()
            .to_string_lossy()
    };
    let (triple, arch) = (text(triple), text(arch));
    if triple.is_empty() && arch.is_empty() {
        return Err(error!(InvalidArgument, "a triple or an arch is needed"));
    }
    select(&Target::new(&triple, &arch))
}

/// Reads the first entry of a table that a running program gives to libomptarget. `size` is the
/// number of bytes from `table` to the table's end.
///
/// Errors: INVALID_BINARY if it is cut short; UNSUPPORTED for a later layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn binary_entry_read(
    table: *const c_void,
    size: usize,
    entry: *mut offload_entry_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(entry, "entry") }?;
        let entry = Entry::read(unsafe { array(table.cast(), size, "table") }?)?;
        out.set(offload_entry_t {
            stride: entry.layout.size(),
            address: entry.address as _,
            name: entry.name_address as _,
            size: entry.size,
            data: entry.data,
            flags: entry.flags,
            producer: entry.producer as u32,
            ..abi::blank()
        })
    })
}
