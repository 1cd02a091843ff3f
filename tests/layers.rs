//! Imports point one way, between the crates and between the modules of each, as
//! docs/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The library's modules, from the top. Each may import only those after it.
const LIBRARY: &str = "capi runtime backend pool profiler binary abi lockfree clock plugin settings \
    kinds error process sync";
/// The floors of our OpenMP runtime.
const OPENMP: &str = "exports compiler construct devices device gpu queue";
/// Each crate, and all of ours that it may depend on.
const CRATES: [(&str, &str); 8] = [
    ("openmp", "mapping ompt sanitizer support sys"),
    ("sanitizer", "mapping support sys"),
    ("observer", "ompt support sys"),
    ("nvtx", "support sys"),
    ("ompt", "support sys"),
    ("mapping", "support"),
    ("sys", "support"),
    ("support", ""),
];

type Imports = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    (fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().display().to_string()
}

/// The names that follow `prefix` in a file's code, less its comments and tests.
fn names_after(prefix: &str, file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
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

/// What the files under `path` import through `absolute`, or through so many `super`s as lead to
/// the folder that holds `path`.
fn imports_of(path: &Path, absolute: &str, depth: usize) -> BTreeSet<String> {
    if path.is_dir() {
        let depth = |file: &Path| depth + usize::from(stem(file) != "mod");
        return (entries(path).flat_map(|file| imports_of(&file, absolute, depth(&file))))
            .collect();
    }
    let prefixes = [absolute.to_owned(), "super::".repeat(depth)];
    (prefixes.iter().flat_map(|prefix| names_after(prefix, path))).collect()
}

/// For each module in a folder, the other modules there that it imports.
fn modules_in(folder: &Path) -> Imports {
    let absolute = match stem(folder).as_str() {
        "src" => "crate::".to_owned(),
        name => format!("{name}::"),
    };
    let is_module = |path: &PathBuf| {
        let is_rust = path.is_dir() || path.extension().is_some_and(|own| own == "rs");
        is_rust && !["lib", "main", "mod"].contains(&&*stem(path))
    };
    let modules = Vec::from_iter(entries(folder).filter(is_module));
    let imports = modules.iter().map(|path| {
        let mut imports = imports_of(path, &absolute, 1);
        imports
            .retain(|name| *name != stem(path) && modules.iter().any(|other| stem(other) == *name));
        (stem(path), imports)
    });
    imports.collect()
}

/// The modules that are in a ring, or import one that is.
fn rings(mut left: Imports) -> Imports {
    while let Some((leaf, _)) =
        (left.iter()).find(|(_, imports)| !imports.iter().any(|name| left.contains_key(name)))
    {
        left.remove(&leaf.clone());
    }
    left
}

fn folders_under(folder: PathBuf) -> Vec<PathBuf> {
    let inner = entries(&folder)
        .filter(|path| path.is_dir())
        .flat_map(folders_under);
    Vec::from_iter(inner.chain([folder.clone()]))
}

#[test]
fn no_module_imports_one_above_it() {
    for (folder, layers) in [("src", LIBRARY), ("crates/openmp/src", OPENMP)] {
        let (modules, layers) = (
            modules_in(Path::new(folder)),
            Vec::from_iter(layers.split_whitespace()),
        );
        assert!(
            !modules[layers[0]].is_empty(),
            "no import of {folder} was read"
        );
        for (place, &layer) in layers.iter().enumerate() {
            let above = layers[..place]
                .iter()
                .find(|&&name| modules[layer].contains(name));
            assert_eq!(above, None, "{folder}/{layer} imports upwards");
        }
    }
}

#[test]
fn no_modules_form_a_ring() {
    let runtime = modules_in(Path::new("src/runtime"));
    assert!(runtime["stream"].contains("progress") && runtime["cache"].contains("driver"));
    let crates = CRATES
        .iter()
        .flat_map(|(name, _)| folders_under(format!("crates/{name}/src").into()));
    for folder in crates.chain(["src/runtime".into()]) {
        assert_eq!(
            rings(modules_in(&folder)),
            Imports::new(),
            "in {}",
            folder.display()
        );
    }
}

#[test]
fn a_ring_is_found() {
    let module = |name: &str, import: &str| (name.to_owned(), BTreeSet::from([import.to_owned()]));
    assert_eq!(
        rings([module("a", "b"), module("b", "a"), module("c", "d")].into()).len(),
        2
    );
}

#[test]
fn each_crate_depends_only_on_those_below_it() {
    let mut manifests =
        entries(Path::new("crates")).filter(|path| path.join("Cargo.toml").exists());
    assert_eq!(
        manifests.find(|path| CRATES.iter().all(|(name, _)| *name != stem(path))),
        None
    );
    for (name, allowed) in CRATES {
        let manifest = fs::read_to_string(format!("crates/{name}/Cargo.toml")).unwrap();
        let section = manifest
            .split("[dependencies]")
            .nth(1)
            .unwrap()
            .split("\n[")
            .next()
            .unwrap();
        let ours = section
            .lines()
            .filter_map(|line| line.strip_prefix("offload"));
        let ours = Vec::from_iter(ours.map(|line| {
            line.split(['.', ' '])
                .next()
                .unwrap()
                .trim_start_matches('-')
        }));
        assert_eq!(
            ours,
            Vec::from_iter(allowed.split_whitespace()),
            "crates/{name}"
        );
    }
}
