//! Checks that a file is a trace, and hands its events over one by one.

use std::path::Path;

use offload::profiler::trace::{FORMAT, FORMAT_VERSION};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::progress::Progress;
use super::scanner::{Readable, Scanner, Stop};
use super::source::{self, Source};
use crate::failure::{Failure, Outcome};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What takes the events.
pub trait Sink {
    type Event<'a>: Readable<'a>;

    /// The error says what is wrong with the event.
    fn add(&mut self, event: &Self::Event<'_>) -> Result<(), String>;

    /// The file says which run it comes from.
    fn name_run(&mut self, _run: &str) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Whole,
    CutShort,
}

pub fn read(path: &Path, sink: &mut impl Sink, progress: &mut Progress) -> Outcome<Ending> {
    let source = source::open(path, progress).map_err(|error| Failure::about(path, error))?;
    let mut reader = Reader {
        sink,
        has_format: false,
        has_events: false,
        bad_event: None,
    };
    let problem = match reader.read_file(&mut Scanner::new(source)) {
        Ok(()) => return Ok(Ending::Whole),
        Err(Stop::EndOfFile) if reader.has_format => return Ok(Ending::CutShort),
        Err(Stop::EndOfFile) => "it is cut short before it names its format".into(),
        Err(Stop::WrongShape(problem) | Stop::Problem(problem)) => problem,
    };
    Err(Failure::about(path, problem))
}

struct Reader<'a, S> {
    sink: &'a mut S,
    has_format: bool,
    has_events: bool,
    /// It counts only once the file has turned out to be ours, and keys come in any order.
    bad_event: Option<String>,
}

impl<S: Sink> Reader<'_, S> {
    fn read_file(&mut self, scanner: &mut Scanner<Source>) -> Result<(), Stop> {
        scanner.accept(BYTE_ORDER_MARK)?;
        if !scanner.accept("{")? {
            let problem = "it is not a trace, which is JSON in UTF-8 and starts with `{`";
            return Err(Stop::Problem(problem.into()));
        }
        scanner.each_until("}", |scanner| self.read_member(scanner))?;
        Err(Stop::Problem(if !self.has_format {
            format!("it is not a trace of offload's: no otherData names the format {FORMAT}")
        } else if !self.has_events {
            "it has no traceEvents".into()
        } else if !scanner.ahead()?.is_empty() {
            scanner.here("more follows the end of the trace; give each trace as its own file")
        } else {
            return Ok(());
        }))
    }

    fn read_member(&mut self, scanner: &mut Scanner<Source>) -> Result<(), Stop> {
        let key: String = scanner.value()?;
        scanner.expect(":")?;
        match &*key {
            "otherData" => self.check_format(&scanner.value()?),
            "traceEvents" => {
                self.has_events = true;
                scanner.expect("[")?;
                scanner.each_until("]", |scanner| self.read_event(scanner))
            }
            _ => scanner.value().map(|IgnoredAny| ()),
        }
    }

    fn check_format(&mut self, about: &Value) -> Result<(), Stop> {
        if about["format"] != FORMAT {
            return Ok(());
        }
        self.sink
            .name_run(about["run"].as_str().unwrap_or_default());
        let version = &about["version"];
        match version.as_u64() {
            Some(1..) if version.as_u64() <= Some(FORMAT_VERSION.into()) => self.has_format = true,
            Some(1..) => {
                return Err(Stop::Problem(format!(
                    "it has format version {version}, and this offload reads up to version \
                     {FORMAT_VERSION}; use a later release"
                )));
            }
            _ => return Err(Stop::Problem(format!("{version} is no format version"))),
        }
        self.raise_bad_event()
    }

    fn read_event(&mut self, scanner: &mut Scanner<Source>) -> Result<(), Stop> {
        if self.bad_event.is_some() {
            return scanner.value().map(|IgnoredAny| ());
        }
        self.bad_event = match scanner.with_value(|event| self.sink.add(event)) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(problem)) => Some(scanner.here(problem)),
            Err(Stop::WrongShape(problem)) => scanner.value().map(|IgnoredAny| Some(problem))?,
            Err(stop) => return Err(stop),
        };
        self.raise_bad_event()
    }

    fn raise_bad_event(&mut self) -> Result<(), Stop> {
        let problem = self.bad_event.take_if(|_| self.has_format);
        problem.map_or(Ok(()), |problem| Err(Stop::Problem(problem)))
    }
}
