//! Output for people and programs. Text from a file never reaches a terminal unescaped.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, StdoutLock};

/// Buffered standard output. Unlike `println!`, writing to it survives a closed pipe.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::new(io::stdout().lock())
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
