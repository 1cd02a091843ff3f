//! Builds the one C file, which holds the weak references: to the default profiler, and to
//! AddressSanitizer.

fn main() {
    const SOURCE: &str = "src/profiler/weak_hook.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .file(SOURCE)
        .pic(true)
        .compile("offload_weak_hook");
}
