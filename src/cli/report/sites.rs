//! The places in a program that operations come from, each under a number.

use rustc_hash::FxHashMap;

use super::event::Arguments;
use super::limits::{LeftOut, MAX_SITE_BYTES, Omissions};
use super::summary::Work;

const ENTRY_OVERHEAD: usize = 512;

/// The default stands for no known place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

/// Any part may be empty.
#[derive(Clone, Default)]
pub struct Site {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub variable: String,
    /// The name of the range that begins here.
    pub range: String,
}

impl Site {
    pub fn is_in_source(&self) -> bool {
        !self.file.is_empty() || !self.function.is_empty()
    }
}

pub struct Sites {
    ids: FxHashMap<Box<[u8]>, SiteId>,
    all: Vec<(Site, Work)>,
    bytes: usize,
    key: Vec<u8>,
}

impl Default for Sites {
    fn default() -> Self {
        Self {
            ids: FxHashMap::default(),
            all: vec![Default::default()],
            bytes: 0,
            key: Vec::new(),
        }
    }
}

impl Sites {
    /// The site of an event, which is the beginning of a range if `range` is not empty.
    pub fn find(&mut self, args: &Arguments, range: &str, omissions: &mut Omissions) -> SiteId {
        let texts = [&*args.file, &args.function, &args.variable, range];
        if texts.iter().all(|text| text.is_empty()) {
            return SiteId::default();
        }
        self.key.clear();
        self.key.extend(args.line.to_le_bytes());
        for text in texts {
            self.key.extend_from_slice(text.as_bytes());
            // No text has this byte.
            self.key.push(0xff);
        }
        if let Some(&known) = self.ids.get(&*self.key) {
            return known;
        }
        let id = self.reserve(self.key.len() * 2, omissions);
        if id != SiteId::default() {
            let [file, function, variable, range] = texts.map(String::from);
            self.all[id.0 as usize].0 = Site {
                file,
                line: args.line,
                function,
                variable,
                range,
            };
            self.ids.insert(self.key[..].into(), id);
        }
        id
    }

    /// A site whose details come later, from [`Self::fill_in`].
    pub fn placeholder(&mut self, omissions: &mut Omissions) -> SiteId {
        self.reserve(0, omissions)
    }

    pub fn fill_in(&mut self, placeholder: SiteId, like: SiteId) {
        if placeholder != SiteId::default() {
            self.all[placeholder.0 as usize].0 = self.get(like).clone();
        }
    }

    fn reserve(&mut self, text_bytes: usize, omissions: &mut Omissions) -> SiteId {
        if self.bytes > MAX_SITE_BYTES {
            omissions.note(LeftOut::Sites);
            return SiteId::default();
        }
        self.bytes += text_bytes + ENTRY_OVERHEAD;
        self.all.push(Default::default());
        SiteId(self.all.len() as u32 - 1)
    }

    pub fn get(&self, id: SiteId) -> &Site {
        &self.all[id.0 as usize].0
    }

    /// What has been asked for at a site.
    pub fn work(&mut self, id: SiteId) -> &mut Work {
        &mut self.all[id.0 as usize].1
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Site, Work)> {
        self.all.iter()
    }
}
