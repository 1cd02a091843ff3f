//! The parameters of an AMD code object's kernels. HIP reads as many arguments as these say, and
//! has no call that tells how many that is.

use rmpv::Value;

use super::vendor::Parameters;
use crate::binary::amd_metadata;

/// Kernels whose metadata cannot be read are left out, for the driver to judge.
pub fn parameters(image: &[u8]) -> Parameters {
    let notes = amd_metadata(image);
    let kernels = notes.iter().flat_map(|note| list(&note["amdhsa.kernels"]));
    kernels.filter_map(kernel).collect()
}

fn kernel(kernel: &Value) -> Option<(Vec<u8>, Vec<usize>)> {
    let is_explicit = |parameter: &&Value| {
        !(parameter[".value_kind"].as_str()).is_some_and(|kind| kind.starts_with("hidden_"))
    };
    let size = |parameter: &Value| Some(parameter[".size"].as_u64()? as usize);
    let sizes = list(&kernel[".args"]).filter(is_explicit).map(size);
    Some((
        kernel[".name"].as_slice()?.into(),
        sizes.collect::<Option<_>>()?,
    ))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
