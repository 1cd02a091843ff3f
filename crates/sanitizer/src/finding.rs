//! Findings, and how they reach the user.
//!
//! A mistake is printed the first time that it is found. Each time it also adds a line of JSON to
//! the log, from which `offload run` makes the summary and the status.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::sync::{Arc, LazyLock, OnceLock};

use offload_support::settings::{say, variable};
use offload_support::sync::Mutex;
use serde_json::json;

use crate::place::{Place, Site};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    UnmappedAccess,
    OutOfBounds,
    UseAfterFree,
    UninitialisedRead,
    DevicePointerOnHost,
    StaleRead,
    LostResult,
    NeverUnmapped,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::UnmappedAccess => "unmapped_access",
            Self::OutOfBounds => "out_of_bounds",
            Self::UseAfterFree => "use_after_free",
            Self::UninitialisedRead => "uninitialised_read",
            Self::DevicePointerOnHost => "device_pointer_on_host",
            Self::StaleRead => "stale_read",
            Self::LostResult => "lost_result",
            Self::NeverUnmapped => "never_unmapped",
        }
    }

    fn level(self) -> &'static str {
        match self {
            Self::StaleRead | Self::LostResult | Self::NeverUnmapped => "warning",
            _ => "error",
        }
    }
}

/// What a place has to do with a finding.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Statement,
    Construct,
    Allocated,
    Mapped,
    CopiedToDevice,
    CopiedToHost,
    Ended,
}

impl Role {
    /// Its key in JSON, and its words in a message.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Statement => ("statement", "statement"),
            Self::Construct => ("construct", "construct"),
            Self::Allocated => ("allocated", "allocated"),
            Self::Mapped => ("mapped", "mapped"),
            Self::CopiedToDevice => ("copied_to_device", "last copied to the device"),
            Self::CopiedToHost => ("copied_to_host", "last copied to the host"),
            Self::Ended => ("ended", "ended"),
        }
    }
}

pub struct Finding {
    pub kind: Kind,
    pub variable: Option<&'static str>,
    pub message: String,
    /// One sentence on how to mend the program.
    pub advice: String,
    pub sites: Vec<(Role, Site)>,
    pub count: usize,
}

/// Findings with the same identity are one mistake.
#[derive(PartialEq, Eq, Hash)]
struct Identity(Kind, Option<&'static str>, [Option<Site>; 2]);

/// For each mistake: its entry in the log, or none if the user has silenced it.
type Told = HashMap<Identity, Arc<OnceLock<Option<serde_json::Value>>>>;

impl Finding {
    pub fn at(mut self, role: Role, site: Site) -> Self {
        self.sites.push((role, site));
        self
    }

    /// False if the user has silenced the finding.
    pub fn tell(self) -> bool {
        static TOLD: LazyLock<Mutex<Told>> = LazyLock::new(Mutex::default);
        let entry = TOLD.lock().entry(self.identity()).or_default().clone();
        let Some(mut entry) = entry.get_or_init(|| self.tell_first()).clone() else {
            return false;
        };
        entry["count"] = self.count.into();
        // On another machine the log is missing, and only the message is left.
        if let Some(Ok(mut log)) =
            variable(c"OFFLOAD_SANITIZE_LOG").map(|path| File::options().append(true).open(path))
        {
            let _ = log.write_all(format!("{entry}\n").as_bytes());
        }
        true
    }

    fn identity(&self) -> Identity {
        let site =
            |role| (self.sites.iter()).find_map(|&(own, site)| (own == role).then_some(site));
        let cause = site(Role::Construct).or(site(Role::Statement));
        Identity(self.kind, self.variable, [cause, site(Role::Mapped)])
    }

    fn tell_first(&self) -> Option<serde_json::Value> {
        let mut places = Vec::from_iter(
            self.sites
                .iter()
                .filter_map(|&(role, site)| Some((role, site.resolve()?))),
        );
        places.sort_by_key(|&(role, _)| role);
        if self.is_silenced(&places) {
            return None;
        }
        let (kind, level) = (self.kind.name(), self.kind.level());
        let mut text = format!("{level}: {kind}: {}", self.message);
        for (role, place) in &places {
            let _ = write!(text, "\n  {} at {place}", role.names().1);
        }
        if places.iter().all(|(_, place)| place.file.is_none()) {
            text += "\n  With -g this would name its lines and data.";
        }
        say(format_args!("{text}\n  {}", self.advice));
        let places = serde_json::Map::from_iter(
            places
                .iter()
                .map(|(role, place)| (role.names().0.into(), json!(place))),
        );
        Some(json!({
            "kind": kind, "level": level, "variable": self.variable,
            "message": self.message, "advice": self.advice, "places": places,
        }))
    }

    /// A rule is a kind, a place, or `KIND@PLACE`.
    fn is_silenced(&self, places: &[(Role, Place)]) -> bool {
        let is_at = |pattern| places.iter().any(|(_, place)| place.matches(pattern));
        let rules = variable(c"OFFLOAD_SANITIZE_SILENCE").unwrap_or_default();
        let rules = rules.to_string_lossy();
        rules
            .split_terminator(',')
            .any(|rule| match rule.strip_prefix(self.kind.name()) {
                Some("") => true,
                Some(rest) if rest.starts_with('@') => is_at(&rest[1..]),
                _ => is_at(rule),
            })
    }
}
