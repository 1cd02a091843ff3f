//! Reads an event that is spelled as the recorder spells it: on one line, with no blanks and no
//! escapes. For anything else it gives up, and the general parser reads it or names the fault.
//! It differs from that only in taking the last of a repeated key, and is several times as fast.

use super::event::{Arguments, Event, Hexadecimal, Time};

const MAX_LINE_BYTES: usize = 4096;

/// The event that starts `text`, and its length.
#[inline]
pub fn event(text: &[u8]) -> Option<(Event<'_>, usize)> {
    let line = &text[..memchr::memchr(b'\n', &text[..text.len().min(MAX_LINE_BYTES)])?];
    // With no early exit, so that the test is vectorised.
    if line.iter().fold(false, |is_odd, &byte| {
        is_odd | (byte < b' ') | (byte == b'\\')
    }) {
        return None;
    }
    let mut cursor = Cursor {
        line: str::from_utf8(line).ok()?,
        at: 0,
    };
    let mut event = Event::default();
    let (mut phase, mut name, mut pid) = (None, None, None);
    cursor.object(|cursor, key| {
        match key {
            "ph" => phase = Some(cursor.string()?),
            "cat" => event.category = cursor.string()?.into(),
            "name" => name = Some(cursor.string()?),
            "pid" => pid = Some(cursor.integer()?),
            "ts" => event.start = Some(cursor.time()?),
            "dur" => event.duration = Some(cursor.time()?),
            "id" => event.id = Some(cursor.integer()?),
            "args" => cursor.object(|cursor, key| cursor.argument(key, &mut event.args))?,
            "tid" => _ = cursor.integer()?,
            "bp" => _ = cursor.string()?,
            _ => return None,
        }
        Some(())
    })?;
    (event.phase, event.name, event.pid) = (phase?.into(), name?.into(), pid?);
    Some((event, cursor.at))
}

struct Cursor<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn argument(&mut self, key: &str, args: &mut Arguments<'a>) -> Option<()> {
        match key {
            "device" => args.device = Some(self.integer()?.try_into().ok()?),
            "bytes" => args.bytes = Some(self.integer()?),
            "direction" => args.direction = self.string()?.into(),
            "memory" => args.memory = self.string()?.into(),
            "timing" => args.timing = self.string()?.into(),
            "file" => args.file = self.string()?.into(),
            "function" => args.function = self.string()?.into(),
            "variable" => args.variable = self.string()?.into(),
            "line" => args.line = self.integer()?.try_into().ok()?,
            "id" => args.id = self.integer()?,
            "range" => args.range = self.integer()?,
            "stream" => args.stream = self.integer()?,
            "address" => args.address = Hexadecimal::parse(self.string()?)?,
            "source" => args.source = Hexadecimal::parse(self.string()?)?,
            "hash" => args.hash = Hexadecimal::parse(self.string()?)?,
            "hash_us" => args.hash_us = self.time()?,
            "delay_us" => args.delay_us = self.time()?,
            "streamless" => args.streamless = self.accept("true").then_some(true)?,
            "uncertainty_us" => _ = self.time()?,
            "shared_bytes" | "in use" => _ = self.integer()?,
            "event" => _ = self.string()?,
            "grid" | "block" => {
                for mark in ["[", ",", ","] {
                    self.accept(mark).then(|| self.integer())??;
                }
                self.accept("]").then_some(())?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Calls `member` with each key, to read the value.
    #[inline(always)]
    fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.accept("{").then_some(())?;
        loop {
            let key = self.string()?;
            self.accept(":").then(|| member(self, key))??;
            if !self.accept(",") {
                return self.accept("}").then_some(());
            }
        }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.line.as_bytes()[self.at..]
    }

    #[inline(always)]
    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        self.accept("\"").then_some(())?;
        let (start, length) = (self.at, self.rest().iter().position(|&byte| byte == b'"')?);
        self.at += length + 1;
        self.line.get(start..start + length)
    }

    /// A run of digits, and how long it is.
    #[inline(always)]
    fn digits(&mut self) -> (u64, usize) {
        let digits = self
            .rest()
            .iter()
            .map_while(|byte| Some(byte.wrapping_sub(b'0')).filter(|&digit| digit < 10));
        let add = |(number, count): (u64, usize), digit| {
            (
                number.wrapping_mul(10).wrapping_add(u64::from(digit)),
                count + 1,
            )
        };
        let (number, count) = digits.fold((0, 0), add);
        self.at += count;
        (number, count)
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<u64> {
        const MAX_DIGITS: usize = u64::MAX.ilog10() as usize;
        let has_leading_zero = self.rest().starts_with(b"0");
        let (number, count) = self.digits();
        ((1..=MAX_DIGITS).contains(&count) && (count == 1 || !has_leading_zero)).then_some(number)
    }

    #[inline(always)]
    fn time(&mut self) -> Option<Time> {
        let whole = self.integer()?.checked_mul(1000)?;
        match self.accept(".").then(|| self.digits())? {
            (ns, 3) => whole.checked_add(ns).map(Time),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_general_parser_or_gives_up() {
        let newer = r#"{"ph":"X","cat":"transfer","name":"é","pid":1,"tid":2,"ts":1.000,"dur":0.010,"args":{"device":0,"stream":3,"streamless":true,"hash":"0xf1","hash_us":0.200,"delay_us":7.001,"uncertainty_us":0.050,"range":4,"id":5,"file":"a.c","function":"f","variable":"v","line":6}},"#;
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
        ];
        let mut read = 0;
        for line in lines.chain([newer; 20]) {
            for round in 0..300 {
                let mut text = format!("{line}\n").into_bytes();
                if round != 0 {
                    let at = random.usize(..line.len());
                    text.splice(
                        at..at + random.usize(..2),
                        random.choice(pieces).unwrap().bytes(),
                    );
                }
                let Some((quick, length)) = event(&text) else {
                    assert!(round != 0 || line != newer);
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
