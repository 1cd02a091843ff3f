//! A region's kernel on one device.

use std::ffi::CString;
use std::sync::Arc;

use super::league::League;
use crate::dialect::Dialect;
use crate::gpu;

#[derive(Clone)]
pub struct Kernel {
    pub handle: offload_sys::Kernel,
    pub name: Arc<CString>,
    /// The id of its library.
    pub library: usize,
    pub dialect: Dialect,
    /// On a GPU: what its image says about how to launch it.
    pub profile: Option<gpu::Profile>,
    /// On the host: how a Fortran kernel learns of its teams.
    pub league: Option<League>,
    /// Its library has a variable that another library defines too.
    pub shares_variables: bool,
}
