//! The checks' kernels, for each kind of device.

use std::process::Command;

use offload::binary::{PackedImage, pack};
use offload::runtime::Properties;

pub const PTX: &str = include_str!("kernels.ptx");
pub const SOURCE: &str = include_str!("kernels.c");

const HOST_COMPILERS: &[&str] = &["cc", "gcc", "clang"];
const AMD_COMPILERS: &[&str] = &[
    "amdclang",
    "/opt/rocm/llvm/bin/clang",
    "clang-22",
    "clang-21",
    "clang-20",
    "clang-19",
    "clang",
];

/// On a CPU a kernel is one call, whatever the grid.
pub fn is_cpu(device: &Properties) -> bool {
    device.triple.split('-').next() == Some(std::env::consts::ARCH)
}

/// Whether the library knows the device's images, and so refuses other bytes by itself.
pub fn is_known(device: &Properties) -> bool {
    let is_of = |family| device.triple.starts_with(family);
    is_cpu(device) || is_of("nvptx") || is_of("amdgcn")
}

/// Bytes that name no target, in a container that names the device's.
pub fn labelled_for(device: &Properties, data: &[u8]) -> offload::Result<Vec<u8>> {
    pack(&[PackedImage {
        data,
        triple: device.triple.clone(),
        ..PackedImage::default()
    }])
}

/// An image, or why there is none.
pub fn for_device(device: &Properties) -> Result<Vec<u8>, String> {
    let arch = format!("--offload-arch={}", device.arch);
    let amd = [
        "-xhip",
        "--offload-device-only",
        "-nogpuinc",
        "-nogpulib",
        // The one that every ROCm from 5.2 to 7 loads.
        "-mcode-object-version=4",
        &arch,
    ];
    let compiled = match device.triple.split('-').next() {
        _ if device.triple.ends_with("-opencl") => {
            labelled_for(device, SOURCE.as_bytes()).map_err(|error| error.to_string())
        }
        Some("nvptx64") => return Ok(PTX.into()),
        Some("amdgcn") => compile(AMD_COMPILERS, &amd),
        Some(std::env::consts::ARCH) => compile(HOST_COMPILERS, &["-shared", "-fPIC"]),
        _ => Err(format!("no compiler is known for {}", device.triple)),
    };
    compiled.map_err(|why| format!("{why}; give --kernels"))
}

fn compile(compilers: &[&str], options: &[&str]) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (source, image) = (folder.path().join("kernels.c"), folder.path().join("image"));
    std::fs::write(&source, SOURCE).map_err(|error| error.to_string())?;
    let mut why = format!("found none of {}", compilers.join(", "));
    for compiler in compilers {
        let mut command = Command::new(compiler);
        match command
            .args(options)
            .arg("-O2")
            .arg(&source)
            .arg("-o")
            .arg(&image)
            .output()
        {
            Ok(run) if run.status.success() => {
                return std::fs::read(&image).map_err(|error| error.to_string());
            }
            Ok(run) => {
                let errors = String::from_utf8_lossy(&run.stderr);
                why = format!(
                    "{compiler}: {}",
                    errors.lines().next().unwrap_or("it failed")
                );
            }
            Err(_) => {}
        }
    }
    Err(why)
}
