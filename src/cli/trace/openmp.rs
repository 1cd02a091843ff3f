//! Gets the OMPT tool into OpenMP programs that run on LLVM's own runtime.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::installation::find_library;
use crate::program::{self, Program, prepend};

const TOOL: &str = "liboffload_ompt.so";
/// Its folder also has the libcuda.so that times work beneath LLVM's CUDA plugin.
const PRELOAD: &str = "offload/trace/liboffload_preload.so";

pub fn arrange(command: &mut Command) {
    // Ours comes first, since OpenMP starts one tool only; it starts the user's in turn. With no
    // path to it, the loader may still know of one.
    let tool = find_library(TOOL).unwrap_or(TOOL.into());
    prepend(command, "OMP_TOOL_LIBRARIES", tool.as_ref());
    let preload = find_library(PRELOAD).filter(|path| !path.to_string_lossy().contains([':', ';']));
    let Some((preload, folder)) = preload
        .as_deref()
        .zip(preload.as_deref().and_then(Path::parent))
    else {
        return;
    };
    prepend(command, "LD_LIBRARY_PATH", folder.as_ref());
    // The loader would split a path at its spaces, but a script may set a library path of its own.
    let has_spaces = preload.to_string_lossy().contains(' ');
    let name = preload.file_name().filter(|_| has_spaces);
    program::preload(command, name.unwrap_or(preload.as_ref()));
}

pub fn cause_of_silence(command: &[OsString]) -> String {
    let switch = env::var_os("OMP_TOOL").unwrap_or_default();
    let programs = Program::all_in(command);
    if let Some(cause) = programs.iter().rev().find_map(Program::why_not_observed) {
        cause
    } else if switch.eq_ignore_ascii_case("disabled") {
        "OMP_TOOL=disabled keeps OpenMP programs from being traced".into()
    } else if find_library(TOOL).is_some() {
        "no process wrote a trace; it takes the library, or OpenMP offloading".into()
    } else {
        format!("no process wrote a trace; OpenMP programs need {TOOL}, which was not found")
    }
}
