//! Places in the program: as they are noted on the way, and as a finding shows them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use offload_support::loaded::Loaded;
use serde::Serialize;

use crate::link::worker_command;
use crate::protocol::{Statement, path_of};

/// What the compiler says of a construct, or of one of its items.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Source {
    pub variable: Option<&'static str>,
    pub file: Option<&'static str>,
    pub function: Option<&'static str>,
    /// 0 if it is not known.
    pub line: u32,
}

/// A place that is cheap to note. Only a finding looks its line up.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Site {
    #[default]
    Unknown,
    Construct(Source),
    /// An instruction in the program's process.
    Host(usize),
    Kernel(Statement),
}

#[derive(Default, Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub function: Option<String>,
    pub line: Option<u32>,
}

impl Site {
    pub fn of_construct(source: Source) -> Self {
        Self::Construct(Source {
            variable: None,
            ..source
        })
    }

    pub fn of_statement(statement: Option<Statement>) -> Self {
        statement.map_or(Self::Unknown, Self::Kernel)
    }

    pub fn resolve(self) -> Option<Place> {
        let program = std::process::id();
        match self {
            Self::Unknown | Self::Construct(Source { line: 0, .. }) => None,
            Self::Construct(source) => Some(Place {
                file: source.file.map(String::from),
                function: source.function.map(String::from),
                line: Some(source.line),
            }),
            Self::Host(address) => {
                let Loaded { base, mut path, .. } = Loaded::holding(address)?;
                if path.as_os_str().is_empty() {
                    path = PathBuf::from(format!("/proc/{program}/exe"));
                }
                line_of(&path, address - base)
            }
            Self::Kernel(Statement { image, offset }) => line_of(&path_of(program, image), offset),
        }
    }
}

/// The worker program reads the debug information, which keeps that code out of every other run.
fn line_of(file: &Path, offset: usize) -> Option<Place> {
    let mut command = worker_command();
    command
        .arg(file)
        .arg(offset.to_string())
        .stdout(Stdio::piped());
    let mut child = command.spawn().ok()?;
    let answer = std::io::read_to_string(child.stdout.take()?);
    // The program's own handler of SIGCHLD may have reaped the child.
    let _ = child.wait();
    let answer = answer.ok()?;
    let (file, line) = answer.trim_end().rsplit_once(':')?;
    Some(Place {
        file: Some(file.into()),
        function: None,
        line: line.parse().ok(),
    })
}

impl Place {
    /// Whether `FILE` or `FILE:LINE` means this place. The file may lack its leading folders.
    pub fn matches(&self, pattern: &str) -> bool {
        let numbered =
            (pattern.rsplit_once(':')).and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = numbered.map_or((pattern, None), |(file, line)| (file, Some(line)));
        (self.file.as_ref()).is_some_and(|own| Path::new(own).ends_with(file))
            && (line.is_none() || line == self.line)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.unwrap_or(0);
        match (&self.file, &self.function) {
            (Some(file), _) => write!(out, "{file}:{line}"),
            (None, Some(function)) => write!(out, "line {line}, in {function}"),
            (None, None) => write!(out, "line {line}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_whole_components_and_perhaps_a_line() {
        let place = Place {
            file: Some("/src/solver/app.c".into()),
            function: None,
            line: Some(12),
        };
        for pattern in ["app.c", "app.c:12", "solver/app.c:12", "/src/solver/app.c"] {
            assert!(place.matches(pattern), "{pattern}");
        }
        for pattern in ["p.c", "app.c:1", "other/app.c:12", "solver"] {
            assert!(!place.matches(pattern), "{pattern}");
        }
    }
}
