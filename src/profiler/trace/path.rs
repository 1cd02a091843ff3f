//! Finds this process a file of its own.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::gzip::is_gzip_name;
use super::identity::Identity;
use super::run::run_of;
use crate::settings;

pub struct Claimed {
    pub file: File,
    pub path: PathBuf,
}

enum Attempt {
    Ours(File),
    /// Another process of this run has it, or another copy of the library.
    Taken,
    /// It holds something other than a trace.
    Occupied,
}

/// Opens the file that `pattern` names or, if that is spoken for, one beside it.
pub fn claim(pattern: &Path, identity: &Identity) -> io::Result<Claimed> {
    let wanted = expand(pattern, identity);
    let (mut path, mut was_occupied, mut count) = (wanted.clone(), false, 0);
    let file = loop {
        match attempt(&path, identity).map_err(|error| cannot_write(&path, error))? {
            Attempt::Ours(file) => break file,
            Attempt::Occupied => was_occupied |= count == 0,
            Attempt::Taken => {}
        }
        count += 1;
        path = match count {
            1 => tagged(&wanted, &identity.pid.to_string()),
            _ => tagged(&wanted, &format!("{}-{count}", identity.pid)),
        };
    };
    if was_occupied {
        let (wanted, path) = (wanted.display(), path.display());
        let problem = format_args!("{wanted} is there already and is no trace; writing {path}");
        settings::warn(super::FILE, problem);
    }
    Ok(Claimed { file, path })
}

pub fn cannot_write(path: &Path, cause: io::Error) -> io::Error {
    let path = path.display();
    io::Error::other(match cause.kind() {
        ErrorKind::NotSeekable => format!("cannot write {path}: it is a pipe or a terminal"),
        _ => format!("cannot write {path}: {cause}"),
    })
}

fn attempt(path: &Path, identity: &Identity) -> io::Result<Attempt> {
    let mut options = File::options();
    (options.read(true).write(true)).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let (file, is_new) = match options.clone().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => (options.open(path)?, false),
        opened => (opened?, true),
    };
    // A copy is never descriptor 0, 1 or 2, which a program that closed them may still write to.
    let file = file.try_clone()?;
    if !file.metadata()?.is_file() {
        return Ok(Attempt::Ours(file));
    }
    match lock(&file) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Attempt::Taken),
        // Some cluster file systems have no locks, and then an empty file may be a rival's.
        Err(_) if is_new => return Ok(Attempt::Ours(file)),
        Ok(()) if file.metadata()?.len() == 0 => return Ok(Attempt::Ours(file)),
        Ok(()) | Err(_) => {}
    }
    Ok(match run_of(&file) {
        Some(run) if run == identity.run => Attempt::Taken,
        Some(_) => file.set_len(0).map(|()| Attempt::Ours(file))?,
        None => Attempt::Occupied,
    })
}

fn lock(file: &File) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    match unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Fills in `%r`, `%p`, `%h` and `%%`, and adds the rank if nothing else keeps ranks apart.
fn expand(pattern: &Path, identity: &Identity) -> PathBuf {
    let (mut rest, mut name) = (pattern.as_os_str().as_bytes(), Vec::new());
    let mut is_distinct = false;
    while let [first, after @ ..] = rest {
        let value = match rest {
            [b'%', b'r', ..] => identity.rank.unwrap_or(0).to_string(),
            [b'%', b'p', ..] => identity.pid.to_string(),
            [b'%', b'h', ..] => identity.host.replace('/', "_"),
            [b'%', b'%', ..] => "%".into(),
            _ => {
                name.push(*first);
                rest = after;
                continue;
            }
        };
        is_distinct |= b"rp".contains(&rest[1]);
        name.extend(value.bytes());
        rest = &rest[2..];
    }
    let path = PathBuf::from(OsString::from_vec(name));
    let is_special = path.metadata().is_ok_and(|about| !about.is_file());
    match identity.rank {
        Some(rank) if !is_distinct && !is_special => tagged(&path, &format!("rank{rank}")),
        _ => path,
    }
}

/// `run.json` becomes `run.TAG.json`, and `run.json.gz` becomes `run.TAG.json.gz`.
fn tagged(path: &Path, tag: &str) -> PathBuf {
    if is_gzip_name(path) {
        let mut name = tagged(&path.with_extension(""), tag).into_os_string();
        name.push(".gz");
        return name.into();
    }
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{tag}"));
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn patterns_expand_and_keep_ranks_apart() {
        for (pattern, rank, expected) in [
            ("run.json", None, "run.json"),
            ("run.json", Some(3), "run.rank3.json"),
            ("run.json.gz", Some(3), "run.rank3.json.gz"),
            ("a.b/run", Some(3), "a.b/run.rank3"),
            ("%h.json", Some(3), "node.rank3.json"),
            ("%h/%r-%p.json", Some(3), "node/3-77.json"),
            ("%r.json", None, "0.json"),
            ("%%r 5%x%", Some(3), "%r 5%x%.rank3"),
        ] {
            let identity = Identity {
                pid: 77,
                host: "node".into(),
                rank,
                rank_count: None,
                job: None,
                run: String::new(),
            };
            assert_eq!(expand(pattern.as_ref(), &identity), Path::new(expected));
        }
    }
}
