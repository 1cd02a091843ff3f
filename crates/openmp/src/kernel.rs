//! A region's kernel on one device.

use anyhow::Result;

use crate::compiler::Region;
use crate::queue::Queue;
use crate::{gpu, offload};

pub struct Kernel {
    pub handle: offload::Kernel,
    /// On a GPU: what its image says about how to launch it.
    pub profile: Option<gpu::Profile>,
}

impl Kernel {
    #[inline]
    pub fn launch<'a>(
        &self,
        queue: &mut Queue,
        region: &Region,
        values: impl Iterator<Item = &'a usize>,
    ) -> Result<()> {
        let (geometry, environment) = match queue.device.gpu.as_ref().zip(self.profile.as_ref()) {
            Some((gpu, profile)) => {
                region.convention.check_for_gpu()?;
                let geometry = gpu.geometry(profile, &region.request)?;
                (Some(geometry), gpu::launch_environment(queue, profile)?)
            }
            None => (None, 0),
        };
        // SAFETY: the compiler listed these values for this kernel.
        region
            .convention
            .pass(&environment, values, |arguments| unsafe {
                queue.launch(self.handle, geometry.as_ref(), arguments)
            })
    }
}
