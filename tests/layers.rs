//! Imports point one way, as docs/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The library's modules, from the top. Each may import only those after it.
const LAYERS: [&str; 15] = [
    "capi", "runtime", "backend", "pool", "profiler", "binary", "abi", "lockfree", "clock",
    "plugin", "settings", "kinds", "error", "process", "sync",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| sources(&entry.unwrap().path()))).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The names that follow `prefix` in a file's code, less its comments and tests.
fn names_after(prefix: &str, file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let code = text.split("mod tests {").next().unwrap().lines();
    let code: String = code.filter(|line| !line.trim().starts_with("//")).collect();
    let is_other = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let names = code.split(prefix).skip(1).flat_map(|rest| {
        let list = (rest.strip_prefix('{')).map(|list| list.split('}').next().unwrap());
        let words = list.unwrap_or(rest).split(is_other);
        words.take(if list.is_some() { usize::MAX } else { 1 })
    });
    names.map(String::from).collect()
}

#[test]
fn no_module_imports_one_above_it() {
    for (place, layer) in LAYERS.iter().enumerate() {
        let files = sources(&Path::new("src").join(layer));
        assert!(files.iter().any(|file| file.exists()), "{layer} is gone");
        for file in files {
            let imports = names_after("crate::", &file);
            let above = LAYERS[..place].iter().find(|&&name| imports.contains(name));
            assert_eq!(above, None, "{} imports upwards", file.display());
        }
    }
}

#[test]
fn the_runtimes_files_form_no_ring() {
    let mut left = BTreeMap::new();
    for entry in fs::read_dir("src/runtime").unwrap() {
        let path = entry.unwrap().path();
        let prefix = if path.is_dir() {
            "runtime::"
        } else {
            "super::"
        };
        let mut imports = names_after("super::", &path.join("mod.rs"));
        imports.extend(sources(&path).iter().flat_map(|f| names_after(prefix, f)));
        left.insert(path.file_stem().unwrap().display().to_string(), imports);
    }
    assert!(left["stream"].contains("progress") && left["cache"].contains("driver"));
    while let Some((leaf, _)) =
        (left.iter()).find(|(_, imports)| !imports.iter().any(|name| left.contains_key(name)))
    {
        left.remove(&leaf.clone());
    }
    assert_eq!(left, BTreeMap::new());
}
