//! Names as people read them, ready to stand in a JSON string.

use std::fmt;
use std::sync::Arc;

use cpp_demangle::{DemangleOptions, Symbol};
use rustc_hash::FxHashMap;

use super::json;

/// A program that makes up a name for each launch must not fill the memory.
const MAX_CACHE_BYTES: usize = 4 << 20;
const ENTRY_OVERHEAD: usize = 128;
/// Back references let a short symbol stand for a name of any length.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Names {
    known: FxHashMap<Box<[u8]>, Arc<str>>,
    bytes: usize,
}

impl Names {
    pub fn get(&mut self, name: &[u8]) -> Arc<str> {
        if let Some(known) = self.known.get(name) {
            return known.clone();
        }
        if self.bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        let shown: Arc<str> = json::escape(&readable(&text_of(name))).into();
        self.bytes += name.len() + shown.len() + ENTRY_OVERHEAD;
        self.known.insert(name.into(), shown.clone());
        shown
    }
}

/// Bytes that are not UTF-8 are spelled `\xff`, so that different names stay different.
pub fn text_of(bytes: &[u8]) -> String {
    let parts = bytes.utf8_chunks();
    parts
        .map(|part| format!("{}{}", part.valid(), part.invalid().escape_ascii()))
        .collect()
}

/// A kernel's symbol as a trace spells it: demangled, and for OpenMP with its function and line.
pub fn readable(symbol: &str) -> String {
    (target_region(symbol).or_else(|| demangle(symbol))).unwrap_or_else(|| symbol.to_owned())
}

/// Clang's `__omp_offloading_<device>_<file>_<function>_l<line>`. The symbol stays in the name,
/// since it alone tells the regions of two files apart.
fn target_region(symbol: &str) -> Option<String> {
    let place = (symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_')).nth(2)?;
    let (function, line) = place.rsplit_once("_l")?;
    let line: u32 = line.split('_').next()?.parse().ok()?;
    let function = demangle(function).unwrap_or_else(|| function.to_owned());
    Some(format!("{function}, line {line} ({symbol})"))
}

fn demangle(symbol: &str) -> Option<String> {
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text;
            (self.0.len() <= MAX_DEMANGLED_BYTES)
                .then_some(())
                .ok_or(fmt::Error)
        }
    }
    // Without the prefix, a kernel called `f` would be taken for the type `float`.
    let parsed = symbol
        .starts_with("_Z")
        .then(|| Symbol::new(symbol))?
        .ok()?;
    let mut name = Bounded(String::new());
    (parsed.structured_demangle(&mut name, &DemangleOptions::default())).ok()?;
    Some(name.0)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(readable("_Z5saxpyifPf"), "saxpy(int, float, float*)");
        assert_eq!(
            readable("__omp_offloading_fe00_2a__Z8run_loopv_l12"),
            "run_loop(), line 12 (__omp_offloading_fe00_2a__Z8run_loopv_l12)"
        );
        for plain in ["f", "_Z", "_Znot mangled", "__omp_offloading_1_2_main"] {
            assert_eq!(readable(plain), plain);
        }
    }
}
