//! Gets the OMPT tool into OpenMP programs.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

pub const TOOL: &str = "liboffload_ompt.so";
pub const TOOLS: &str = "OMP_TOOL_LIBRARIES";

/// The tool that was installed with this command: in `lib`, `lib64` or `lib/<architecture>`.
pub fn find_tool() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let prefix = command.parent()?.parent()?;
    let lib = prefix.join("lib");
    let below = fs::read_dir(&lib).into_iter().flatten().flatten();
    let for_this_architecture = below
        .filter(|entry| (entry.file_name().to_string_lossy()).starts_with(env::consts::ARCH))
        .map(|entry| entry.path());
    ([lib, prefix.join("lib64")].into_iter())
        .chain(for_this_architecture)
        .map(|folder| folder.join(TOOL))
        .find(|tool| tool.is_file())
}

/// Ours comes first, since OpenMP starts one tool only; it starts the user's in turn. With no path
/// to it, the loader may still know of one.
pub fn tool_list(tool: Option<&Path>) -> OsString {
    let mut list = OsString::from(tool.unwrap_or(TOOL.as_ref()));
    if let Some(users) = env::var_os(TOOLS).filter(|users| !users.is_empty()) {
        list.extend([":".as_ref(), &*users]);
    }
    list
}
