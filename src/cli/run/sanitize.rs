//! `--sanitize`: sets the sanitizer up, and judges the run by the findings that its processes log.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::failure::{Failure, Outcome};
use crate::terminal::{self, count_of};

const KINDS: [&str; 8] = [
    "unmapped_access",
    "out_of_bounds",
    "use_after_free",
    "uninitialised_read",
    "device_pointer_on_host",
    "stale_read",
    "lost_result",
    "never_unmapped",
];

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Finding mapping mistakes")]
pub struct Options {
    /// Run kernels in an address space of their own, and name each mapping mistake. An error makes
    /// the status nonzero
    #[arg(long)]
    sanitize: bool,
    /// A warning makes the status nonzero too
    #[arg(long, requires = "sanitize")]
    fail_on_warning: bool,
    /// Leave out the findings of a KIND, those that name FILE or FILE:LINE, or KIND@FILE[:LINE]
    #[arg(long, value_name = "RULE", requires = "sanitize", value_delimiter = ',', value_parser = parse_rule)]
    silence: Vec<String>,
    /// Write the findings there, as JSON
    #[arg(long, value_name = "FILE", requires = "sanitize")]
    findings: Option<PathBuf>,
}

/// A run under the sanitizer.
pub struct Sanitizer<'a> {
    options: &'a Options,
    log: NamedTempFile,
}

#[derive(Deserialize, Serialize)]
struct Finding {
    kind: String,
    level: Level,
    count: usize,
    variable: Option<String>,
    message: String,
    advice: String,
    places: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Error,
    Warning,
}

impl Options {
    /// None unless the user has asked for the sanitizer.
    pub fn arrange(&self, command: &mut Command) -> Outcome<Option<Sanitizer<'_>>> {
        if !self.sanitize {
            return Ok(None);
        } else if !cfg!(target_arch = "x86_64") {
            return Err(Failure::new("--sanitize needs an x86-64 processor"));
        }
        // A bad path is better found before a long run.
        (self.findings.as_deref())
            .map(|path| write(path, ""))
            .transpose()?;
        let log = NamedTempFile::with_prefix("offload-findings-")?;
        command
            .env("OFFLOAD_SANITIZE", "1")
            .env("OFFLOAD_SANITIZE_LOG", log.path())
            .env("OFFLOAD_SANITIZE_SILENCE", self.silence.join(","));
        Ok(Some(Sanitizer { options: self, log }))
    }
}

impl Sanitizer<'_> {
    /// Prints the summary, and says whether the run passes.
    pub fn conclude(self, has_succeeded: bool) -> Outcome<bool> {
        let findings = merge(&fs::read_to_string(self.log.path())?);
        let count = |level| findings.iter().filter(|own| own.level == level).count();
        let (errors, warnings) = (count(Level::Error), count(Level::Warning));
        terminal::note(format_args!(
            "the sanitizer found {} and {}",
            count_of(errors, "error"),
            count_of(warnings, "warning")
        ));
        findings
            .iter()
            .for_each(|finding| terminal::note(finding.summary()));
        if !has_succeeded && errors == 0 {
            terminal::note(format_args!(
                "the command failed, so only what it did until then was checked"
            ));
        }
        if let Some(path) = &self.options.findings {
            let all = json!({ "version": 1, "errors": errors, "warnings": warnings, "findings": findings });
            write(path, &format!("{all:#}\n"))?;
        }
        Ok(errors == 0 && (warnings == 0 || !self.options.fail_on_warning))
    }
}

impl Finding {
    /// Such as `app.c:12`.
    fn place(&self) -> Option<String> {
        let roles = ["construct", "statement", "mapped", "allocated"];
        let place = roles.iter().find_map(|&role| self.places.get(role))?;
        let file = place["file"].as_str().or(place["function"].as_str())?;
        Some(format!("{file}:{}", place["line"]))
    }

    fn summary(&self) -> String {
        let variable = (self.variable.as_ref()).map(|name| format!(" of {name}"));
        let place = self.place().map(|place| format!(" at {place}"));
        format!(
            "  {}{}{}, {}",
            self.kind,
            variable.unwrap_or_default(),
            place.unwrap_or_default(),
            count_of(self.count, "time")
        )
    }
}

/// One finding for each mistake, whichever processes made it, with the errors first.
fn merge(log: &str) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    // A process that was killed may have left half a line.
    for finding in log
        .lines()
        .filter_map(|line| serde_json::from_str::<Finding>(line).ok())
    {
        let is_same = |own: &&mut Finding| {
            (&own.kind, &own.variable, &own.places)
                == (&finding.kind, &finding.variable, &finding.places)
        };
        match merged.iter_mut().find(is_same) {
            Some(known) => known.count += finding.count,
            None => merged.push(finding),
        }
    }
    merged.sort_by_key(|finding| finding.level);
    merged
}

fn write(path: &Path, text: &str) -> Outcome<()> {
    fs::write(path, text).map_err(|error| Failure::about(path, error))
}

/// A mistyped kind must not pass for the name of a file.
fn parse_rule(rule: &str) -> Result<String, String> {
    let is_place = |text: &str| text.contains(['.', '/', ':']);
    let is_valid = match rule.split_once('@') {
        Some((kind, place)) if !is_place(kind) => KINDS.contains(&kind) && is_place(place),
        _ => KINDS.contains(&rule) || is_place(rule),
    };
    match is_valid {
        true => Ok(rule.into()),
        false => Err(format!(
            "it is neither a file's name nor one of {}",
            KINDS.join(", ")
        )),
    }
}
