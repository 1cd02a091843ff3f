//! `interop` objects. On the host the foreign runtime is the library itself: the device is an
//! `offload_device_t`, and `targetsync` an `offload_stream_t`. On a GPU they are the driver's.

use std::ffi::CStr;

use anyhow::Result;
use offload_sys::Stream;

use crate::hardware::{Hardware, Vendor};

pub struct Interop {
    device: &'static Hardware,
    stream: Stream,
    foreign: &'static ForeignRuntime,
    /// The device, its context and the stream, as the foreign runtime knows them.
    handles: [Option<usize>; 3],
}

struct ForeignRuntime {
    /// OpenMP's number for it, and its name.
    id: (Option<isize>, &'static CStr),
    vendor: Option<(isize, &'static CStr)>,
    /// Those of the handles.
    c_types: [Option<&'static CStr>; 3],
}

const LIBRARY: ForeignRuntime = ForeignRuntime {
    id: (None, c"offload"),
    vendor: None,
    c_types: [Some(c"offload_device_t"), None, Some(c"offload_stream_t")],
};
const CUDA: ForeignRuntime = ForeignRuntime {
    id: (Some(1), c"cuda"),
    vendor: Some((11, c"nvidia")),
    c_types: [Some(c"CUdevice"), Some(c"CUcontext"), Some(c"cudaStream_t")],
};
const HIP: ForeignRuntime = ForeignRuntime {
    id: (Some(5), c"hip"),
    vendor: Some((1, c"amd")),
    c_types: [Some(c"hipDevice_t"), None, Some(c"hipStream_t")],
};

/// A property's value, if it has one, by the type that OpenMP gives it.
#[derive(Clone, Copy)]
pub enum Value {
    Integer(Option<isize>),
    Pointer(Option<usize>),
    Text(Option<&'static CStr>),
    /// A GPU. OpenMP's definitions for CUDA and HIP make it an integer, and LLVM's runtime a pointer.
    Ordinal(usize),
}

pub struct Property {
    pub name: &'static CStr,
    pub c_type: Option<&'static CStr>,
    pub value: Value,
}

impl Interop {
    /// Each object has a stream, since clang tells only `target` of `init(target, targetsync:)`.
    pub fn new(device: &'static Hardware) -> Result<Self> {
        let _in_use = device.enter()?;
        let stream = device.handle().stream()?;
        let native = || stream.native().map(Some);
        let ordinal = Some(device.info.ordinal as usize);
        let (foreign, handles) = match device.vendor {
            None => (
                &LIBRARY,
                [Some(device.handle().handle()), None, Some(stream.handle())],
            ),
            Some(Vendor::Nvidia) => (&CUDA, [ordinal, Some(device.handle().native()?), native()?]),
            Some(Vendor::Amd) => (&HIP, [ordinal, None, native()?]),
        };
        Ok(Self {
            device,
            stream,
            foreign,
            handles,
        })
    }

    /// Waits for the work that the program has queued.
    pub fn synchronize(&self) -> Result<()> {
        self.device.check_driver()?;
        self.stream.synchronize()
    }

    /// One of `omp_ipr_*`.
    pub fn property(&self, id: i32) -> Option<Property> {
        let (foreign, number) = (self.foreign, self.device.number as isize);
        let (vendor, vendor_name) = foreign.vendor.unzip();
        let integer = |name, value| (name, Some(c"int"), Value::Integer(value));
        let text = |name, value| (name, Some(c"const char *"), Value::Text(value));
        let handle =
            |name, at: usize| (name, foreign.c_types[at], Value::Pointer(self.handles[at]));
        let (name, c_type, value) = match id {
            -1 => integer(c"fr_id", foreign.id.0),
            -2 => text(c"fr_name", Some(foreign.id.1)),
            -3 => integer(c"vendor", vendor),
            -4 => text(c"vendor_name", vendor_name),
            -5 => integer(c"device_num", Some(number)),
            -6 => (c"platform", None, Value::Pointer(None)),
            -7 if self.device.vendor.is_some() => (
                c"device",
                foreign.c_types[0],
                Value::Ordinal(self.handles[0]?),
            ),
            -7 => handle(c"device", 0),
            -8 => handle(c"device_context", 1),
            -9 => handle(c"targetsync", 2),
            _ => return None,
        };
        Some(Property {
            name,
            c_type,
            value,
        })
    }
}
