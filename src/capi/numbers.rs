//! Rust's enums are cast to the header's constants, so the build fails if their numbers differ.

use crate::Status;
use crate::abi::*;
use crate::backend::Property;
use crate::binary::{ImageKind, Producer, SymbolKind};
use crate::kinds::{Direction, MemoryKind};
use crate::profiler::{Construct, Kind, Timing};

macro_rules! same {
    ($($constant:ident = $variant:expr,)+) => {
        $(const _: () = assert!($constant as i64 == $variant as i64);)+
    };
}

same! {
    OFFLOAD_ERROR_INVALID_ARGUMENT = Status::InvalidArgument,
    OFFLOAD_ERROR_INVALID_HANDLE = Status::InvalidHandle,
    OFFLOAD_ERROR_OUT_OF_MEMORY = Status::OutOfMemory,
    OFFLOAD_ERROR_EXHAUSTED = Status::Exhausted,
    OFFLOAD_ERROR_TIMEOUT = Status::Timeout,
    OFFLOAD_ERROR_NOT_HELD = Status::NotHeld,
    OFFLOAD_ERROR_DUPLICATE = Status::Duplicate,
    OFFLOAD_ERROR_CALLBACK = Status::Callback,
    OFFLOAD_ERROR_INVALID_BINARY = Status::InvalidBinary,
    OFFLOAD_ERROR_UNSUPPORTED = Status::Unsupported,
    OFFLOAD_ERROR_NOT_FOUND = Status::NotFound,
    OFFLOAD_ERROR_NOT_STARTED = Status::NotStarted,
    OFFLOAD_ERROR_DRIVER = Status::Driver,
    OFFLOAD_ERROR_DEVICE_LOST = Status::DeviceLost,
    OFFLOAD_ERROR_FORKED = Status::Forked,
    OFFLOAD_ERROR_INTERNAL = Status::Internal,
    OFFLOAD_KIND_DEVICE_INIT = Kind::DeviceInit,
    OFFLOAD_KIND_DEVICE_DEINIT = Kind::DeviceDeinit,
    OFFLOAD_KIND_LOAD = Kind::Load,
    OFFLOAD_KIND_UNLOAD = Kind::Unload,
    OFFLOAD_KIND_ALLOC = Kind::Alloc,
    OFFLOAD_KIND_FREE = Kind::Free,
    OFFLOAD_KIND_KERNEL = Kind::Kernel,
    OFFLOAD_KIND_TRANSFER = Kind::Transfer,
    OFFLOAD_KIND_FILL = Kind::Fill,
    OFFLOAD_KIND_SYNCHRONIZE = Kind::Synchronize,
    OFFLOAD_KIND_CLOCK = Kind::Clock,
    OFFLOAD_KIND_POOL = Kind::Pool,
    OFFLOAD_KIND_RANGE = Kind::Range,
    OFFLOAD_KIND_MARK = Kind::Mark,
    OFFLOAD_KIND_EVENT_RECORD = Kind::EventRecord,
    OFFLOAD_KIND_STREAM_WAIT = Kind::StreamWait,
    OFFLOAD_KIND_HOST_FUNCTION = Kind::HostFunction,
    OFFLOAD_KIND_STREAM_NAME = Kind::StreamName,
    OFFLOAD_KIND_OPENMP_DEVICE = Kind::OpenmpDevice,
    OFFLOAD_CONSTRUCT_TARGET = Construct::Target,
    OFFLOAD_CONSTRUCT_ENTER_DATA = Construct::EnterData,
    OFFLOAD_CONSTRUCT_EXIT_DATA = Construct::ExitData,
    OFFLOAD_CONSTRUCT_UPDATE = Construct::Update,
    OFFLOAD_TIMING_HOST = Timing::Host,
    OFFLOAD_TIMING_DEVICE = Timing::Device,
    OFFLOAD_TIMING_BOUNDS = Timing::Bounds,
    OFFLOAD_TIMING_DEVICE_TICKS = Timing::DeviceTicks,
    OFFLOAD_IMAGE_UNKNOWN = ImageKind::Unknown,
    OFFLOAD_IMAGE_ELF = ImageKind::Elf,
    OFFLOAD_IMAGE_BITCODE = ImageKind::Bitcode,
    OFFLOAD_IMAGE_CUBIN = ImageKind::Cubin,
    OFFLOAD_IMAGE_FATBIN = ImageKind::Fatbin,
    OFFLOAD_IMAGE_PTX = ImageKind::Ptx,
    OFFLOAD_IMAGE_SPIRV = ImageKind::Spirv,
    OFFLOAD_PRODUCER_UNKNOWN = Producer::Unknown,
    OFFLOAD_PRODUCER_OPENMP = Producer::OpenMp,
    OFFLOAD_PRODUCER_CUDA = Producer::Cuda,
    OFFLOAD_PRODUCER_HIP = Producer::Hip,
    OFFLOAD_PRODUCER_SYCL = Producer::Sycl,
    OFFLOAD_SYMBOL_KERNEL = SymbolKind::Kernel,
    OFFLOAD_SYMBOL_GLOBAL = SymbolKind::Global,
    OFFLOAD_PROPERTY_FREE_MEMORY = Property::FreeMemory,
    OFFLOAD_PROPERTY_PCI_ID = Property::PciId,
    OFFLOAD_PROPERTY_CLOCK_RATE = Property::ClockRate,
    OFFLOAD_PROPERTY_TIMER_RATE = Property::TimerRate,
    OFFLOAD_PROPERTY_THREADS_PER_UNIT = Property::ThreadsPerUnit,
    OFFLOAD_PROPERTY_STACK_LIMIT = Property::StackLimit,
    OFFLOAD_PROPERTY_HEAP_LIMIT = Property::HeapLimit,
    OFFLOAD_PROPERTY_IS_CURRENT = Property::IsCurrent,
    OFFLOAD_MEMORY_DEVICE = MemoryKind::Device,
    OFFLOAD_MEMORY_PINNED = MemoryKind::Pinned,
    OFFLOAD_MEMORY_MANAGED = MemoryKind::Managed,
    OFFLOAD_COPY_TO_DEVICE = Direction::ToDevice,
    OFFLOAD_COPY_TO_HOST = Direction::ToHost,
    OFFLOAD_COPY_ON_DEVICE = Direction::OnDevice,
}
