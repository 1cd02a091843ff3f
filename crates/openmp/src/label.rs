//! Places and names in the program's source, which the compiler passes if it was given `-g`.
//!
//! The strings lie in the program's libraries, and a mapping can outlive its library. So a label
//! knows its age, and its strings are read only under the lock that closing a library takes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offload_support::source::{Item, Place};
use offload_support::span::Span;
use offload_support::sync::Mutex;
use rustc_hash::FxHashMap;

/// A string of the compiler's, or none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Text(Option<NonNull<c_char>>);

// SAFETY: the string is never written.
unsafe impl Send for Text {}
// SAFETY: as above.
unsafe impl Sync for Text {}

impl Text {
    /// # Safety
    ///
    /// `text` lasts for good, or lies in a registered library.
    pub const unsafe fn new(text: &CStr) -> Self {
        Self(NonNull::new(text.as_ptr().cast_mut()))
    }
}

/// The compiler's description of a construct.
#[repr(C)]
pub struct Ident {
    flags: [i32; 4],
    text: Text,
}

impl Ident {
    pub const UNKNOWN: Self = Self {
        flags: [0; 4],
        // SAFETY: a literal lasts for good.
        text: unsafe { Text::new(c";unknown;unknown;0;0;;") },
    };
}

/// A list item of a construct, or the construct itself.
#[derive(Clone, Copy, Default)]
pub struct Label {
    name: Text,
    site: Text,
    /// How many libraries had been closed when the label was made.
    age: u64,
}

/// What a label says, in strings that outlast its library.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub variable: Option<&'static CStr>,
    pub file: Option<&'static CStr>,
    pub function: Option<&'static CStr>,
    pub line: u32,
}

static CLOSINGS: AtomicU64 = AtomicU64::new(0);
static STRINGS: Mutex<Strings> = Mutex::new(Strings {
    kept: BTreeSet::new(),
    closed: Vec::new(),
});

struct Strings {
    /// Each distinct string is kept once, for good.
    kept: BTreeSet<&'static CStr>,
    /// Where closed libraries lay, and the count of closings after the last one there.
    closed: Vec<(Span, u64)>,
}

impl Label {
    /// For a construct that is running, so that its library is open.
    #[inline]
    pub fn of(ident: Option<&Ident>) -> Self {
        let site = ident.map(|ident| ident.text).unwrap_or_default();
        Self {
            name: Text::default(),
            site,
            age: CLOSINGS.load(Relaxed),
        }
    }

    /// The label of one of this construct's items.
    #[inline]
    pub fn named(self, name: Text) -> Self {
        Self { name, ..self }
    }

    /// The same item in the construct whose site is `site`.
    #[inline]
    pub fn moved_to(self, site: Text) -> Self {
        Self { site, ..self }
    }

    /// The site of a region. flang gives none, so one is made of the kernel's symbol and of the file
    /// in an item's name.
    pub fn site_of_region(self, kernel: &CStr) -> Text {
        let source = self.source();
        let place = Place::of_kernel(kernel.to_bytes()).filter(|_| source.line == 0);
        let made = place.zip(source.file).and_then(|(place, file)| {
            let line = place.line?.to_string();
            let fields = [b"", file.to_bytes(), place.function?, line.as_bytes()];
            STRINGS.lock().keep(&fields.join(&b';'))
        });
        // SAFETY: a kept string lasts for good.
        made.map_or(self.site, |text| unsafe { Text::new(text) })
    }

    pub fn source(&self) -> Source {
        /// The count of closings, and what this thread has read since then.
        type Known = (u64, FxHashMap<[Text; 2], Source>);
        thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
        let read = || STRINGS.lock().read(self);
        let known = KNOWN.try_with(|known| {
            let (age, sources) = &mut *known.try_borrow_mut().ok()?;
            if self.age > *age {
                *age = self.age;
                sources.clear();
            }
            (self.age == *age).then(|| *sources.entry([self.name, self.site]).or_insert_with(read))
        });
        // A destructor's region comes after the thread's own data is gone.
        known.ok().flatten().unwrap_or_else(read)
    }

    /// ` at FILE:LINE`, or nothing.
    pub fn at_place(&self) -> String {
        offload_mapping::Label::place(self).map_or_else(String::new, |place| format!(" at {place}"))
    }
}

impl offload_mapping::Label for Label {
    fn place(&self) -> Option<String> {
        let Source { file, line, .. } = self.source();
        (line != 0).then_some(format!("{}:{line}", file?.to_string_lossy()))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(
            &self
                .source()
                .variable
                .unwrap_or(c"unnamed data")
                .to_string_lossy(),
        )
    }
}

impl Strings {
    fn read(&mut self, label: &Label) -> Source {
        let [name, site] = [label.name, label.site].map(|text| {
            let text = text.0?;
            let byte = Span::new(text.addr().get(), 1);
            let is_gone = |&(range, age): &(Span, u64)| age > label.age && range.contains(byte);
            // SAFETY: the string's library is open, and stays so while the caller holds the lock.
            (!self.closed.iter().any(is_gone)).then(|| unsafe { CStr::from_ptr(text.as_ptr()) })
        });
        let item = Item::parse(name.unwrap_or_default().to_bytes());
        let place = Place::parse(site.unwrap_or_default().to_bytes());
        let [variable, file, function] =
            [item.expression, place.file.or(item.file), place.function]
                .map(|field| self.keep(field?));
        Source {
            variable,
            file,
            function,
            line: place.line.unwrap_or(0),
        }
    }

    fn keep(&mut self, text: &[u8]) -> Option<&'static CStr> {
        let text = CString::new(text).ok()?;
        if let Some(known) = self.kept.get(text.as_c_str()) {
            return Some(known);
        }
        let text: &CStr = Box::leak(text.into_boxed_c_str());
        self.kept.insert(text);
        Some(text)
    }
}

/// The library at `range` is being closed. Labels that were made before now no longer read from it.
pub fn forget_strings_in(range: Span) {
    let mut strings = STRINGS.lock();
    strings
        .closed
        .retain(|&(earlier, _)| !range.contains(earlier));
    strings
        .closed
        .push((range, CLOSINGS.fetch_add(1, Relaxed) + 1));
}

pub fn lock_for_fork() -> impl Sized {
    STRINGS.lock_for_fork()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_nothing_from_a_library_that_has_been_closed() {
        let [closed, open] = [c";a[0:2];one.c;1;1;;", c";b;two.c;1;1;;"];
        // SAFETY: literals last for good.
        let label = |text| Label::of(None).named(unsafe { Text::new(text) });
        let earlier = [closed, open].map(label);
        forget_strings_in(Span::of(closed.to_bytes()));
        assert_eq!(
            earlier.map(|label| label.to_string()),
            ["unnamed data", "b"]
        );
        assert_eq!(label(closed).to_string(), "a[0:2]");
    }
}
