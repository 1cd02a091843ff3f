//! The `interop` construct, and the routines that read its object.
//!
//! The construct waits for its dependences even with `nowait`, which OpenMP allows.

use std::ffi::{CStr, c_char};
use std::ptr;

use anyhow::Result;
use offload_support::span::array;

use crate::devices;
use crate::diagnostics::terminate;
use crate::interop::{Interop, Value};
use crate::label::{Ident, Label};
use crate::libomp::{self, Dependence};

/// The program's `omp_interop_t`, in which `omp_interop_none` is null.
type Object = Option<Box<Interop>>;

/// # Safety
///
/// The list has `count` dependences.
unsafe fn construct(
    ident: Option<&Ident>,
    count: u32,
    dependences: *const Dependence,
    work: impl FnOnce() -> Result<()>,
) {
    // SAFETY: passed on to the caller.
    libomp::wait_for(unsafe { array(dependences, count as usize) });
    work().unwrap_or_else(|error| {
        terminate(error.context(format!("interop{}", Label::of(ident).at_place())))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_init(
    ident: Option<&Ident>,
    _thread: i32,
    object: *mut Object,
    _type: i32,
    device: i32,
    count: u32,
    dependences: *const Dependence,
) {
    // SAFETY: the list is the compiler's, and the object is the program's to be initialised.
    unsafe {
        construct(ident, count, dependences, || {
            let device = devices::of_construct(device.into(), false)?;
            let interop = device.map(|device| Interop::new(&device.hardware));
            object.write(interop.transpose()?.map(Box::new));
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use(
    ident: Option<&Ident>,
    _thread: i32,
    object: &Object,
    _device: i32,
    count: u32,
    dependences: *const Dependence,
) {
    let wait = || object.as_deref().map_or(Ok(()), Interop::synchronize);
    // SAFETY: the list is the compiler's.
    unsafe { construct(ident, count, dependences, wait) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_destroy(
    ident: Option<&Ident>,
    _thread: i32,
    object: &mut Object,
    _device: i32,
    count: u32,
    dependences: *const Dependence,
) {
    let destroy = || {
        object
            .take()
            .map_or(Ok(()), |interop| interop.synchronize())
    };
    // SAFETY: the list is the compiler's.
    unsafe { construct(ident, count, dependences, destroy) }
}

/// libomp calls this at barriers, for objects that only `__tgt_interop_get` would make.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_sync() {}

/// `omp_irc_*`.
#[derive(Clone, Copy)]
#[repr(i32)]
enum Code {
    NoValue = 1,
    Success = 0,
    Empty = -1,
    OutOfRange = -2,
    IsInteger = -3,
    IsPointer = -4,
    IsText = -5,
}

/// A property's value, if `of_type` finds it to be of the type that was asked for.
///
/// # Safety
///
/// `code` is null or can be written.
unsafe fn get<T>(
    interop: Option<&Interop>,
    id: i32,
    code: *mut Code,
    of_type: impl FnOnce(Value) -> Option<Option<T>>,
) -> Option<T> {
    let property = interop.ok_or(Code::Empty);
    let property = property.and_then(|interop| interop.property(id).ok_or(Code::OutOfRange));
    let value = property.and_then(|property| match (of_type(property.value), property.value) {
        (Some(value), _) => value.ok_or(Code::NoValue),
        (None, Value::Integer(_) | Value::Ordinal(_)) => Err(Code::IsInteger),
        (None, Value::Pointer(_)) => Err(Code::IsPointer),
        (None, Value::Text(_)) => Err(Code::IsText),
    });
    if !code.is_null() {
        // SAFETY: passed on to the caller.
        unsafe { code.write(*value.as_ref().err().unwrap_or(&Code::Success)) };
    }
    value.ok()
}

macro_rules! getter {
    ($name:ident -> $type:ty, $convert:expr, $($pattern:pat => $value:expr),+) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(interop: Option<&Interop>, id: i32, code: *mut Code) -> $type {
            let of_type = |value| match value {
                $($pattern => Some($value),)+
                _ => None,
            };
            // SAFETY: the program passes null, or a place for the code.
            $convert(unsafe { get(interop, id, code, of_type) })
        }
    };
}

getter!(omp_get_interop_int -> isize, Option::unwrap_or_default,
    Value::Integer(value) => value, Value::Ordinal(value) => Some(value as isize));
getter!(omp_get_interop_ptr -> usize, Option::unwrap_or_default,
    Value::Pointer(value) => value, Value::Ordinal(value) => Some(value));
getter!(omp_get_interop_str -> *const c_char, string_or_null, Value::Text(value) => value);

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_name(interop: Option<&Interop>, id: i32) -> *const c_char {
    string_or_null(interop.and_then(|interop| Some(interop.property(id)?.name)))
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_type_desc(interop: Option<&Interop>, id: i32) -> *const c_char {
    string_or_null(interop.and_then(|interop| interop.property(id)?.c_type))
}

fn string_or_null(string: Option<&'static CStr>) -> *const c_char {
    string.map_or(ptr::null(), CStr::as_ptr)
}
