//! Prints crates/sys/src/ffi.rs, which bindgen makes of include/offload.h.

use std::error::Error;

use bindgen::callbacks::{IntKind, ParseCallbacks};
use bindgen::{Formatter, RustEdition, RustTarget};

/// Gives the statuses the type of `offload_status_t`.
#[derive(Debug)]
struct Statuses;

impl ParseCallbacks for Statuses {
    fn int_macro(&self, name: &str, _value: i64) -> Option<IntKind> {
        (name == "OFFLOAD_OK" || name.starts_with("OFFLOAD_ERROR_")).then_some(IntKind::I32)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let bindings = bindgen::builder()
        .header("include/offload.h")
        .allowlist_file(".*/offload.h")
        .rust_target(RustTarget::stable(88, 0).map_err(|error| error.to_string())?)
        .rust_edition(RustEdition::Edition2024)
        .parse_callbacks(Box::new(Statuses))
        .generate_comments(false)
        .layout_tests(false)
        .merge_extern_blocks(true)
        .ctypes_prefix("c")
        .raw_line("use std::ffi as c;")
        .formatter(Formatter::None)
        .generate()?;
    print!("{bindings}");
    Ok(())
}
