//! Reads an event that is spelled as the recorder spells it: on one line, with no blanks and no
//! escapes, and with its keys in the recorder's order. For anything else it gives up, and the
//! general parser reads it or names the fault. It differs from that only in taking the last of a
//! repeated key, and is several times as fast.

use super::event::{Arguments, Event, Hexadecimal, Time};

const MAX_LINE_BYTES: usize = 4096;
/// More than any key has.
const PEEKED_BYTES: usize = 32;

/// A line and what follows it. With its length known, no read needs a check.
type Text = [u8; MAX_LINE_BYTES + PEEKED_BYTES];

/// By byte. A table has no branch to mispredict between a hash's digits and its letters.
const DIGIT_VALUES: [u8; 256] = {
    let (mut values, mut digit) = ([u8::MAX; 256], 0);
    while digit < 16 {
        values[b"0123456789abcdef"[digit] as usize] = digit as u8;
        digit += 1;
    }
    values
};

/// Reads each of these members that comes next, in turn. That is quicker than finding where a key
/// ends and then looking it up.
macro_rules! members {
    ($cursor:ident { $($key:literal => $read:expr,)+ }) => {
        $(if $cursor.accept_key(concat!('"', $key, "\":")) {
            $read;
        })+
    };
}

/// Reads the event that starts `text` into a blank one, and gives its length.
#[inline]
pub fn read<'a>(text: &'a [u8], event: &mut Event<'a>) -> Option<usize> {
    let text: &Text = text.first_chunk()?;
    let line = &text[..memchr::memchr(b'\n', &text[..MAX_LINE_BYTES])?];
    // With no early exit, so that the test is vectorised.
    if line.iter().fold(false, |is_odd, &byte| {
        is_odd | (byte < b' ') | (byte == b'\\')
    }) {
        return None;
    }
    let mut cursor = Cursor {
        line: simdutf8::basic::from_utf8(line).ok()?,
        text,
        at: 0,
        separator: b',',
    };
    cursor.event(event).map(|()| cursor.at)
}

struct Cursor<'a> {
    line: &'a str,
    text: &'a Text,
    at: usize,
    /// What stands before the next key.
    separator: u8,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn event(&mut self, event: &mut Event<'a>) -> Option<()> {
        event.phase = self.after(r#"{"ph":"#)?.string()?.into();
        event.category = self.after(r#","cat":"#)?.string()?.into();
        event.name = self.after(r#","name":"#)?.string()?.into();
        event.pid = self.after(r#","pid":"#)?.integer()?;
        members!(self {
            "tid" => self.integer()?,
            "ts" => event.start = Some(self.time()?),
            "dur" => event.duration = Some(self.time()?),
            "bp" => self.string()?,
            "id" => event.id = Some(self.integer()?),
            "s" => self.string()?,
            "args" => self.arguments(&mut event.args)?,
        });
        self.accept("}").then_some(())
    }

    #[inline(always)]
    fn arguments(&mut self, args: &mut Arguments<'a>) -> Option<()> {
        self.separator = b'{';
        // A block's address comes before its size, and a copy's after.
        for _ in 0..2 {
            members!(self {
                "device" => args.device = Some(self.integer()?.try_into().ok()?),
                "id" => args.id = self.integer()?,
                "construct" => args.construct = self.integer()?.try_into().ok()?,
                "nowait" => args.nowait = self.accept("true").then_some(true)?,
                "stream" => args.stream = self.integer()?,
                "streamless" => args.streamless = self.accept("true").then_some(true)?,
                "bytes" => args.bytes = Some(self.integer()?),
                "memory" => args.memory = self.string()?.into(),
                "direction" => args.direction = self.string()?.into(),
                "peer" => args.peer = Some(self.integer()?.try_into().ok()?),
                "address" => args.address = self.hexadecimal()?,
                "source" => args.source = self.hexadecimal()?,
                "strided" => args.strided = self.accept("true").then_some(true)?,
                "hash" => args.hash = self.hexadecimal()?,
                "hash_us" => args.hash_us = self.time()?,
                "grid" => self.sides()?,
                "block" => self.sides()?,
                "shared_bytes" => self.integer()?,
                "event" => self.string()?,
                "in use" => self.integer()?,
                "timing" => args.timing = self.string()?.into(),
                "delay_us" => args.delay_us = self.time()?,
                "uncertainty_us" => self.time()?,
                "range" => args.range = self.integer()?,
                "file" => args.file = self.string()?.into(),
                "function" => args.function = self.string()?.into(),
                "variable" => args.variable = self.string()?.into(),
                "line" => args.line = self.integer()?.try_into().ok()?,
            });
            if self.separator == b',' && self.accept("}") {
                return Some(());
            }
        }
        None
    }

    #[inline(always)]
    fn peek(&self) -> &'a [u8] {
        &self.text[self.at % MAX_LINE_BYTES..][..PEEKED_BYTES]
    }

    #[inline(always)]
    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.peek().starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    #[inline(always)]
    fn after(&mut self, text: &str) -> Option<&mut Self> {
        self.accept(text).then_some(self)
    }

    #[inline(always)]
    fn accept_key(&mut self, key: &str) -> bool {
        let next = self.peek();
        let is_next = next[1..].starts_with(key.as_bytes()) && next[0] == self.separator;
        if is_next {
            (self.at, self.separator) = (self.at + 1 + key.len(), b',');
        }
        is_next
    }

    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        let start = self.after("\"")?.at;
        let string = up_to_quote(self.line, self.text, start)?;
        self.at += string.len() + 1;
        Some(string)
    }

    #[inline(always)]
    fn sides(&mut self) -> Option<()> {
        for mark in ["[", ",", ","] {
            self.after(mark)?.integer()?;
        }
        self.accept("]").then_some(())
    }

    /// A run of digits, and how long it is.
    #[inline(always)]
    fn digits(&mut self, base: u8) -> (u64, usize) {
        let (start, mut number) = (self.at, 0_u64);
        while let digit = DIGIT_VALUES[usize::from(self.peek()[0])]
            && digit < base
        {
            number = number.wrapping_mul(base.into()).wrapping_add(digit.into());
            self.at += 1;
        }
        (number, self.at - start)
    }

    #[inline(always)]
    fn hexadecimal(&mut self) -> Option<Hexadecimal> {
        let (number, count) = self.after("\"0x")?.digits(16);
        (self.accept("\"") && (1..=16).contains(&count)).then_some(Hexadecimal(number))
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<u64> {
        const MAX_DIGITS: usize = u64::MAX.ilog10() as usize;
        if self.accept("0") {
            return Some(0);
        }
        let (number, count) = self.digits(10);
        (1..=MAX_DIGITS).contains(&count).then_some(number)
    }

    #[inline(always)]
    fn time(&mut self) -> Option<Time> {
        let whole = self.integer()?.checked_mul(1000)?;
        match self.after(".")?.digits(10) {
            (ns, 3) => whole.checked_add(ns).map(Time),
            _ => None,
        }
    }
}

/// It looks at eight bytes at a time. Most strings are too short for `memchr` to pay.
#[inline(never)]
fn up_to_quote<'a>(line: &'a str, text: &Text, start: usize) -> Option<&'a str> {
    let [ones, quotes, high_bits] = [1, b'"', 0x80].map(|byte| u64::from_le_bytes([byte; 8]));
    let mut at = start;
    while at < MAX_LINE_BYTES {
        let differences = u64::from_le_bytes(*text[at..].first_chunk()?) ^ quotes;
        match differences.wrapping_sub(ones) & !differences & high_bits {
            0 => at += 8,
            zeros => return line.get(start..at + zeros.trailing_zeros() as usize / 8),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_general_parser_or_gives_up() {
        let newer = r#"{"ph":"X","cat":"transfer","name":"é","pid":1,"tid":2,"ts":1.000,"dur":0.010,"args":{"device":0,"construct":1,"nowait":true,"stream":3,"streamless":true,"peer":1,"strided":true,"hash":"0xffffffffffffff01","hash_us":0.200,"delay_us":7.001,"uncertainty_us":0.050,"range":4,"file":"a.c","function":"f","variable":"v","line":6}},"#;
        let lines = include_str!("../../../tests/trace/version-1.json").lines();
        let mut random = fastrand::Rng::with_seed(4);
        let pieces = [
            "",
            "0",
            "9",
            "99999999999999999999",
            "-",
            ".",
            "e1",
            "\"",
            ",",
            "\\",
            " ",
            "\t",
            "}",
            "{",
            "F",
            "\n",
        ];
        let mut read = 0;
        for line in lines.chain([newer; 20]) {
            for round in 0..300 {
                let mut text =
                    format!("{line}\n{}", line.repeat(5000 / line.len().max(1))).into_bytes();
                if round != 0 {
                    let at = random.usize(..line.len());
                    text.splice(
                        at..at + random.usize(..2),
                        random.choice(pieces).unwrap().bytes(),
                    );
                }
                let mut quick = Event::default();
                let Some(length) = super::read(&text, &mut quick) else {
                    let is_usual = line.contains(r#""ts":"#)
                        && !["open device", "failed"]
                            .iter()
                            .any(|rare| line.contains(rare));
                    assert!(round != 0 || !is_usual, "{line}");
                    continue;
                };
                match serde_json::from_slice::<Event>(&text[..length]) {
                    Ok(general) => assert_eq!(quick, general, "{}", text.escape_ascii()),
                    Err(error) => assert!(error.to_string().contains("duplicate field"), "{error}"),
                }
                read += 1;
            }
        }
        assert!(read > 2000, "{read}");
    }
}
