//! The file, which is whole JSON at nearly every instant.
//!
//! The kernel may stop a dying process's write at any page boundary. So a batch of events goes in
//! three steps: blanks are added after the closing brackets, the brackets move behind the blanks,
//! and the events, none of which straddles a page, replace the blanks. A full disk shows in the
//! first step, which does no harm.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::gzip::{Gzip, is_gzip_name};
use super::identity::{self, Identity};
use super::json::Json;
use super::path::Claimed;
use crate::settings;

const CLOSING: &[u8] = b"\n]}\n";
const PAGE_BYTES: usize = 4096;
const BATCH_BYTES: usize = 256 << 10;

pub struct TraceFile {
    /// `None` after a failure.
    file: Option<File>,
    path: PathBuf,
    inode: (u64, u64),
    /// With it, none of the steps above apply.
    gzip: Option<Gzip>,
    batch: Vec<u8>,
    blanks: Vec<u8>,
    events_end: usize,
    closing_at: usize,
    /// Where the events ended when the process began to exit.
    exit_at: Option<usize>,
}

impl TraceFile {
    pub fn start(Claimed { file, path }: Claimed, identity: &Identity) -> io::Result<Self> {
        let mut text = identity::file_start(&identity.run).into_bytes();
        identity.describe(&mut Json(&mut text));
        let events_end = text.len();
        let mut gzip = is_gzip_name(&path).then(Gzip::new);
        let written = match &mut gzip {
            Some(gzip) => gzip.append(&file, &text, CLOSING),
            None => check_size_limit(text.len() + CLOSING.len())
                .and_then(|()| file.write_all_at(&[&text, CLOSING].concat(), 0)),
        };
        let inode = written
            .and_then(|()| inode_of(&file))
            .map_err(|error| super::path::cannot_write(&path, error))?;
        Ok(Self {
            file: Some(file),
            path,
            inode,
            gzip,
            batch: Vec::new(),
            blanks: Vec::new(),
            events_end,
            closing_at: events_end,
            exit_at: None,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.file.is_none()
    }

    #[inline]
    pub fn add(&mut self, event: impl FnOnce(&mut Json)) {
        let start = self.batch.len();
        event(Json(&mut self.batch).raw(",\n"));
        let length = self.batch.len() - start;
        let room = PAGE_BYTES - (self.events_end + start) % PAGE_BYTES;
        if room < length && length <= PAGE_BYTES && self.gzip.is_none() {
            self.batch.resize(start + room + length, b' ');
            self.batch[start..].rotate_right(room);
        }
        if self.batch.len() >= BATCH_BYTES {
            self.commit();
        }
    }

    pub fn commit(&mut self) {
        if !self.batch.is_empty()
            && let Err(error) = self.write_batch()
        {
            self.file = None;
            let error = super::path::cannot_write(&self.path, error);
            settings::warn(super::FILE, format_args!("{error}; the trace ends here"));
        }
        self.batch.clear();
    }

    pub fn commit_at_exit(&mut self) {
        self.commit();
        self.exit_at = Some(self.events_end);
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        if inode_of(file).ok() != Some(self.inode) {
            // The descriptor's number may be the program's by now.
            std::mem::forget(self.file.take());
            return Err(io::Error::other("the program has closed it"));
        }
        if let Some(gzip) = &mut self.gzip {
            return gzip.append(file, &self.batch, CLOSING);
        }
        let end = self.events_end + self.batch.len();
        if end > self.closing_at {
            // Late records come one by one, and the end may come while the brackets are moving.
            let spare = self.exit_at.map_or(0, |at| (end - at).min(BATCH_BYTES));
            let (old, new) = (self.closing_at, end + spare);
            check_size_limit(new + CLOSING.len())?;
            (self.blanks).resize(self.blanks.len().max(new - old), b' ');
            let file_end = (old + CLOSING.len()) as u64;
            file.write_all_at(&self.blanks[..new - old], file_end)
                .inspect_err(|_| drop(file.set_len(file_end)))?;
            file.write_all_at(&[b' '; CLOSING.len()], old as u64)?;
            file.write_all_at(CLOSING, new as u64)?;
            self.closing_at = new;
        }
        file.write_all_at(&self.batch, self.events_end as u64)?;
        self.events_end = end;
        Ok(())
    }
}

fn inode_of(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|about| (about.dev(), about.ino()))
}

/// A write past `ulimit -f` would kill the program with SIGXFSZ.
pub fn check_size_limit(size: usize) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    match size as u64 > limit.rlim_cur {
        true => Err(io::Error::from_raw_os_error(libc::EFBIG)),
        false => Ok(()),
    }
}
