//! `offload devices`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use offload::runtime::{BackendInfo, DeviceInfo, Runtime};
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::table::Table;
use crate::terminal::{self, Escaped};

const EXAMPLES: &str = "\
Examples:
  offload devices
  offload devices --json
  OFFLOAD_BACKENDS=-hip offload devices";

/// List the devices, and say why a backend has none
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backends: Backends,
}

#[derive(clap::Args)]
pub struct Backends {
    /// Also use the backend of a library that defines offload_backend_table
    #[arg(long = "backend", value_name = "LIBRARY")]
    libraries: Vec<PathBuf>,
}

impl Backends {
    pub fn start(&self) -> Outcome<Runtime> {
        let runtime = Runtime::start()?;
        for library in &self.libraries {
            // The loader would look for a bare name everywhere but here.
            let path = library.canonicalize().unwrap_or_else(|_| library.clone());
            // SAFETY: the user asked for this library to be run.
            let registered = unsafe { runtime.register_library(&path) };
            registered.map_err(|error| Failure::about(library, error))?;
        }
        Ok(runtime)
    }
}

impl Args {
    pub fn run(self) -> Outcome {
        let runtime = self.backends.start()?;
        let devices = runtime.devices().into_iter().map(|device| device.info());
        let (devices, backends) = (devices.collect::<Result<Vec<_>, _>>()?, runtime.backends());
        if self.json {
            terminal::print_json(&json!({
                "backends": Value::from_iter(backends.iter().map(|info| backend_json(info))),
                "devices": Value::from_iter(devices.iter().map(|info| device_json(info))),
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut table = Table::new([">#", "backend", "name", "arch", ">memory", ">units"]);
        for info in &devices {
            let device = &info.properties;
            table.row([
                info.number.to_string(),
                device.backend.clone(),
                device.name.clone(),
                device.arch.clone(),
                terminal::byte_size(device.total_memory),
                device.compute_units.to_string(),
            ]);
        }
        let mut out = terminal::stdout();
        writeln!(out, "{}", terminal::count_of(devices.len(), "device"))?;
        table.print(&mut out)?;
        for backend in &backends {
            if let Some(reason) = &backend.reason {
                let (name, reason) = (backend.name.to_string_lossy(), reason.to_string_lossy());
                writeln!(out, "{name}: {}", Escaped(&reason))?;
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn backend_json(backend: &BackendInfo) -> Value {
    json!({
        "name": backend.name.to_string_lossy(),
        "available": backend.reason.is_none(),
        "reason": backend.reason.as_ref().map(|reason| reason.to_string_lossy()),
    })
}

fn device_json(info: &DeviceInfo) -> Value {
    let device = &info.properties;
    json!({
        "number": info.number,
        "backend": device.backend,
        "ordinal": device.ordinal,
        "name": device.name,
        "triple": device.triple,
        "arch": device.arch,
        "total_memory": device.total_memory,
        "compute_units": device.compute_units,
        "warp_size": device.warp_size,
        "max_threads_per_block": device.max_threads_per_block,
        "max_block": device.max_block,
        "max_grid": device.max_grid,
        "max_shared_memory": device.max_shared_memory,
    })
}
