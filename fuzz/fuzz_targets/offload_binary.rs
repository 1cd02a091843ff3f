#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| offload_fuzz::walk(b"\x10\xff\x10\xad", input));
