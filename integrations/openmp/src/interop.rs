//! `interop` objects. On the host the foreign runtime is the library itself: the device is an
//! `offload_device_t`, and `targetsync` an `offload_stream_t`.

use std::ffi::CStr;

use anyhow::Result;

use crate::device::Device;
use crate::offload::Stream;

pub struct Interop {
    device: &'static Device,
    stream: Option<Stream>,
}

/// A property's value, if it has one, by the type that OpenMP gives it.
#[derive(Clone, Copy)]
pub enum Value {
    Integer(Option<isize>),
    Pointer(Option<usize>),
    Text(Option<&'static CStr>),
}

pub struct Property {
    pub name: &'static CStr,
    pub c_type: Option<&'static CStr>,
    pub value: Value,
}

impl Interop {
    pub fn new(device: &'static Device, wants_stream: bool) -> Result<Self> {
        let stream = wants_stream.then(|| device.handle.stream()).transpose()?;
        Ok(Self { device, stream })
    }

    /// Waits for the work that the program has queued.
    pub fn synchronize(&self) -> Result<()> {
        self.stream.as_ref().map_or(Ok(()), Stream::synchronize)
    }

    /// One of `omp_ipr_*`. OpenMP has given our foreign runtime and its vendor no number.
    pub fn property(&self, id: i32) -> Option<Property> {
        let (number, device) = (self.device.number as isize, self.device.handle.handle());
        let stream = self.stream.as_ref().map(Stream::handle);
        let (name, c_type, value) = match id {
            -1 => (c"fr_id", None, Value::Integer(None)),
            -2 => (
                c"fr_name",
                Some(c"const char *"),
                Value::Text(Some(c"offload")),
            ),
            -3 => (c"vendor", None, Value::Integer(None)),
            -4 => (c"vendor_name", None, Value::Text(None)),
            -5 => (c"device_num", Some(c"int"), Value::Integer(Some(number))),
            -6 => (c"platform", None, Value::Pointer(None)),
            -7 => (
                c"device",
                Some(c"offload_device_t"),
                Value::Pointer(Some(device)),
            ),
            -8 => (c"device_context", None, Value::Pointer(None)),
            -9 => (
                c"targetsync",
                Some(c"offload_stream_t"),
                Value::Pointer(stream),
            ),
            _ => return None,
        };
        Some(Property {
            name,
            c_type,
            value,
        })
    }
}
