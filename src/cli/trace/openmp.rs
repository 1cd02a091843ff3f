//! Gets the OMPT tool into OpenMP programs.

use std::env;
use std::ffi::OsString;
use std::path::Path;

pub const TOOL: &str = "liboffload_ompt.so";
pub const TOOLS: &str = "OMP_TOOL_LIBRARIES";

/// Ours comes first, since OpenMP starts one tool only; it starts the user's in turn. With no path
/// to it, the loader may still know of one.
pub fn tool_list(tool: Option<&Path>) -> OsString {
    let mut list = OsString::from(tool.unwrap_or(TOOL.as_ref()));
    if let Some(users) = env::var_os(TOOLS).filter(|users| !users.is_empty()) {
        list.extend([":".as_ref(), &*users]);
    }
    list
}
