//! Output for people and programs. Text from a file never reaches a terminal unescaped.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, StdoutLock, Write as _};
use std::os::fd::AsFd;

use crate::failure::Outcome;

/// Buffered standard output. Unlike `println!`, writing to it survives a closed pipe.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::new(io::stdout().lock())
}

/// The columns of the terminal at `screen`, or else those that `COLUMNS` names, or else 100.
pub fn width(screen: impl AsFd) -> usize {
    let real = terminal_size::terminal_size_of(screen).map(|(width, _)| width.0.into());
    let named = || std::env::var("COLUMNS").ok()?.parse().ok();
    real.or_else(named).unwrap_or(100).max(40)
}

/// Displays text with its control characters spelled out.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if steers_terminal(character) {
                character.escape_default().fmt(out)
            } else {
                out.write_char(character)
            }
        })
    }
}

/// Control characters, and the marks that break lines or reorder text.
fn steers_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints a value as JSON. It is escaped further than JSON asks, since it may reach a terminal.
pub fn print_json(value: &impl serde::Serialize) -> Outcome<()> {
    let mut out = stdout();
    serde_json::to_writer_pretty(EscapedJson(&mut out), value)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

struct EscapedJson<Out>(Out);

impl<Out: io::Write> io::Write for EscapedJson<Out> {
    /// The serialiser writes whole characters.
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(json).map_err(io::Error::other)?;
        while let Some((at, found)) =
            (rest.char_indices()).find(|&(_, c)| c != '\n' && steers_terminal(c))
        {
            write!(self.0, "{}\\u{:04x}", &rest[..at], u32::from(found))?;
            rest = &rest[at + found.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes()).map(|()| json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Tells the user something that is not part of the output.
pub fn note(message: impl Display) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "offload: {}", Escaped(&message.to_string()));
}

/// `1.5 MiB` and the like.
pub fn byte_size(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        0 => format!("{bytes} B"),
        power => {
            let scaled = bytes as f64 / (1_u64 << (10 * power)) as f64;
            format!("{scaled:.1} {}", UNITS[power as usize - 1])
        }
    }
}

/// `1 image`, `2 images`.
pub fn count_of(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
