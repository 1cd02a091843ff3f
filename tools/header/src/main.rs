//! Prints include/offload.h. cbindgen runs once for each part, so that each reads as a whole.

use std::error::Error;
use std::path::Path;

use cbindgen::{Builder, Config, DocumentationStyle, Language, SortKey, Style};

/// A file name under both src/abi and src/capi, and the heading of its part.
const PARTS: [(&str, &str); 9] = [
    ("general", "Statuses and versions"),
    ("pool", "Pools"),
    ("profiler", "Profilers"),
    ("binary", "Binaries"),
    ("device", "The runtime and its devices"),
    ("stream", "Streams and events"),
    ("memory", "Memory"),
    ("module", "Modules and kernels"),
    ("backend", "Backends"),
];
const WIDTH: usize = 100;

fn main() -> Result<(), Box<dyn Error>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../src");
    print!("{}", include_str!("opening.h"));
    for (file, heading) in PARTS {
        println!("\n/* {:=<1$} */\n", format!("=== {heading} "), WIDTH - 6);
        println!("{}", part(&source, file)?.trim());
        if file == "profiler" {
            print!("\n{}", include_str!("weak_hook.h"));
        }
    }
    print!("\n{}", include_str!("closing.h"));
    Ok(())
}

fn part(source: &Path, file: &str) -> Result<String, Box<dyn Error>> {
    let config = Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        sort_by: SortKey::None,
        line_length: WIDTH,
        no_includes: true,
        usize_is_size_t: true,
        ..Config::default()
    };
    let files = ["abi", "capi"].map(|folder| source.join(folder).join(file).with_extension("rs"));
    let builder = files
        .iter()
        .fold(Builder::new().with_config(config), Builder::with_src);
    let mut text = Vec::new();
    builder.generate()?.write(&mut text);
    Ok(tidy(&String::from_utf8(text)?))
}

/// Drops what cbindgen says twice: each struct has a typedef, and a handle's declares its struct.
fn tidy(text: &str) -> String {
    let is_bare_struct = |item: &&str| item.starts_with("typedef struct") && item.ends_with("_s;");
    let items: Vec<&str> = text
        .trim()
        .split("\n\n")
        .filter(|item| !is_bare_struct(item))
        .collect();
    // Constants of one family stand together.
    let family = |item: &str| {
        let name = item.lines().last()?.strip_prefix("#define OFFLOAD_")?;
        name.split(['_', ' ']).next().map(str::to_owned)
    };
    let mut joined = String::new();
    for (index, item) in items.iter().enumerate() {
        let follows_kin =
            index > 0 && family(item).is_some() && family(item) == family(items[index - 1]);
        joined += if follows_kin { "\n" } else { "\n\n" };
        joined += item;
    }
    joined
        .replace("const struct ", "const ")
        .replace(", struct ", ", ")
        .replace("  struct ", "  ")
}
