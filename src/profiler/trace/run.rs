//! A run is a process and all that it starts. A trace replaces one of another run, never one of
//! its own.

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::bufread::GzDecoder;

use super::FORMAT;
use crate::settings;

const RUN: &CStr = c"OFFLOAD_TRACE_RUN";
const MAX_LENGTH: usize = 64;

/// A value for `OFFLOAD_TRACE_RUN` that no earlier run had.
pub fn new_run() -> String {
    let time = SystemTime::now().duration_since(UNIX_EPOCH);
    let time = time.unwrap_or_default().as_nanos();
    format!("{time:x}-{:x}", std::process::id())
}

/// The run in which the recorder wrote `file`, or `None` if it is no trace.
pub fn run_of(file: &File) -> Option<String> {
    let mut start = [0; 1024];
    let length = file.read_at(&mut start, 0).ok()?;
    let (start, mut unpacked) = (&start[..length], Vec::new());
    // An error leaves what was unpacked before it, which for a plain file is nothing.
    let _ = GzDecoder::new(start).take(1024).read_to_end(&mut unpacked);
    let start = String::from_utf8_lossy(if unpacked.is_empty() {
        start
    } else {
        &unpacked
    });
    let about = start.strip_prefix(&format!(r#"{{"otherData":{{"format":"{FORMAT}","#))?;
    let (_, run) = about.split_once(r#""run":""#)?;
    Some(run.split_once('"')?.0.to_owned())
}

/// The run that this process inherited, or a new one that its children will inherit.
pub fn join_or_start() -> String {
    let plain = |text: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        (text.len() <= MAX_LENGTH && text.chars().all(is_plain)).then(|| text.to_owned())
    };
    settings::parsed(RUN, "up to 64 letters and digits", plain).unwrap_or_else(|| {
        let run = new_run();
        export(&run);
        run
    })
}

/// `setenv` may free the list that another thread is reading, so this swaps in a copy instead.
fn export(run: &str) {
    unsafe extern "C" {
        safe static environ: AtomicPtr<*mut c_char>;
    }
    let prefix = [RUN.to_bytes(), b"="].concat();
    let Ok(ours) = CString::new([&prefix, run.as_bytes()].concat()) else {
        return;
    };
    let (mut next, mut list) = (environ.load(Acquire), Vec::new());
    // SAFETY: the environment is null, or a list of C strings that ends with null.
    unsafe {
        while let Some(&entry) = next.as_ref().filter(|entry| !entry.is_null()) {
            if !CStr::from_ptr(entry).to_bytes().starts_with(&prefix) {
                list.push(entry);
            }
            next = next.add(1);
        }
    }
    list.extend([ours.into_raw(), ptr::null_mut()]);
    environ.store(list.leak().as_mut_ptr(), Release);
}
