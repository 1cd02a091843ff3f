//! A file that each process adds a line to when it gets the runtime.

use std::env;
use std::fs::File;
use std::io::Write;
use std::process::Command;

use tempfile::NamedTempFile;

const VARIABLE: &str = "OFFLOAD_RUN_RECEIPT";

/// Where no file can be made the command still runs, and nothing is said of it.
pub struct Receipt(Option<NamedTempFile>);

impl Receipt {
    pub fn give_to(command: &mut Command) -> Self {
        // An `offload run` around this one will see none of the lines, and has nothing to add to
        // what this one says.
        if let Some(outer) = env::var_os(VARIABLE) {
            let opened = File::options().append(true).open(outer);
            let _ = opened.and_then(|mut file| file.write_all(b"offload\n"));
        }
        let file = NamedTempFile::with_prefix("offload-run-").ok();
        command.envs(file.iter().map(|file| (VARIABLE, file.path())));
        Self(file)
    }

    pub fn ends_unsigned(self) -> bool {
        (self.0).is_some_and(|file| {
            file.as_file()
                .metadata()
                .is_ok_and(|about| about.len() == 0)
        })
    }
}
