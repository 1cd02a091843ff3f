//! What profilers are told beyond the operations themselves: each construct is a range, and each
//! operation has its place in the source.

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use offload_ompt::MapFlags;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::{Component, MapType, Name, Site};
use crate::device::Device;
use crate::library;
use crate::offload::profiler::{self, Location, Range, Record};

/// It is boxed, since the library keeps the address of its location.
pub struct Annotation {
    device: i32,
    caller: usize,
    location: Location,
    range: Option<Range>,
    /// A region's items are reported when it starts, and not again when it ends.
    has_entered: bool,
}

impl Annotation {
    /// For a routine. `caller` is the return address of the program's call.
    #[inline]
    pub fn of_call(device: &Device, caller: usize) -> Option<Box<Self>> {
        profiler::is_anybody_listening().then(|| Self::new(device, Site::default(), caller))
    }

    /// For a construct. If it `may_move`, another thread may end it.
    #[inline(never)]
    pub fn of_construct(
        device: &Device,
        site: Site,
        caller: usize,
        (construct, name): (u32, &'static CStr),
        teams: u32,
        may_move: bool,
    ) -> Box<Self> {
        let mut own = Self::new(device, site, caller);
        let record = Record {
            device: own.device,
            construct,
            name: name.as_ptr(),
            location: own.location.as_ptr(),
            grid: [teams, 0, 0],
            ..Record::default()
        };
        // SAFETY: the box holds the location, and drops the range first.
        let range = own.range.insert(unsafe { Range::begin(record, may_move) });
        own.location
            .set_range(if may_move { range.id() } else { 0 });
        own
    }

    fn new(device: &Device, site: Site, caller: usize) -> Box<Self> {
        let source = Source::of(site);
        let mut own = Box::new(Self {
            device: device.info.number,
            caller,
            location: Location::new(source.file, source.function, source.line, caller),
            range: None,
            has_entered: false,
        });
        own.name_next(Name::default());
        own
    }

    /// This thread's next operations are on that variable.
    #[inline(never)]
    pub fn name_next(&mut self, name: Name) {
        // SAFETY: the box stays until it is dropped or suspended, on this thread.
        unsafe { self.location.apply(variable_of(name)) };
    }

    pub fn suspend(&mut self) {
        self.location.withdraw();
    }

    #[inline(never)]
    pub fn note_map(&mut self, item: &Component, device: usize, is_exit: bool) {
        self.has_entered |= !is_exit;
        if is_exit && self.has_entered {
            return;
        }
        let has = |bits| item.map_type.contains(bits);
        let mut flags = match (item.map_type & (MapType::TO | MapType::FROM)).bits() as u32 {
            _ if has(MapType::DELETE) => MapFlags::DELETE,
            0 if is_exit => MapFlags::RELEASE,
            0 => MapFlags::ALLOC,
            directions => MapFlags::from_bits_retain(directions),
        };
        flags.set(MapFlags::IMPLICIT, has(MapType::IMPLICIT));
        let (range, host) = (self.range.as_ref().map_or(0, Range::id), item.data);
        offload_ompt::tell_map(range, host, device, flags, self.caller);
    }
}

impl Drop for Annotation {
    fn drop(&mut self) {
        self.location.clear_variable();
        self.range = None;
        self.location.withdraw();
    }
}

/// The fields of one of the compiler's strings, as C strings that outlast their library.
#[derive(Clone, Copy, Default)]
struct Source {
    file: Option<&'static CStr>,
    function: Option<&'static CStr>,
    line: u32,
}

/// What a thread has made of the compiler's strings, by their addresses.
#[derive(Default)]
struct Parsed {
    unregistrations: u64,
    sources: FxHashMap<usize, Source>,
    variables: FxHashMap<usize, Option<&'static CStr>>,
}

fn with_parsed<T: Default>(work: impl Fn(&mut Parsed) -> T) -> T {
    thread_local!(static PARSED: RefCell<Parsed> = RefCell::default());
    let done = PARSED.try_with(|parsed| {
        let (parsed, unregistrations) = (&mut *parsed.borrow_mut(), library::unregistrations());
        if parsed.unregistrations != unregistrations {
            *parsed = Parsed {
                unregistrations,
                ..Parsed::default()
            };
        }
        work(parsed)
    });
    // A destructor's region comes after the thread's own data is gone.
    done.unwrap_or_else(|_| work(&mut Parsed::default()))
}

impl Source {
    fn of(site: Site) -> Self {
        let parse = || Self {
            file: site.file().and_then(intern),
            function: site.function().and_then(intern),
            line: site.line().unwrap_or(0),
        };
        with_parsed(|parsed| *parsed.sources.entry(site.address()).or_insert_with(parse))
    }
}

fn variable_of(name: Name) -> Option<&'static CStr> {
    let (address, parse) = (name.address(), || name.expression().and_then(intern));
    match address {
        0 => None,
        _ => with_parsed(|parsed| *parsed.variables.entry(address).or_insert_with(parse)),
    }
}

/// Each distinct string is kept once, for good.
fn intern(text: &[u8]) -> Option<&'static CStr> {
    static KEPT: LazyLock<Mutex<FxHashSet<&CStr>>> = LazyLock::new(Mutex::default);
    let (text, mut kept) = (CString::new(text).ok()?, KEPT.lock());
    if let Some(known) = kept.get(text.as_c_str()) {
        return Some(known);
    }
    let text: &CStr = Box::leak(text.into_boxed_c_str());
    kept.insert(text);
    Some(text)
}
