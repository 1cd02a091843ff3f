//! Host objects and archives for the tests, made by the system's own tools.

use std::fs;
use std::path::Path;
use std::process::Command;

pub fn run(folder: &Path, command: &str) {
    let mut words = command.split(' ');
    let mut command = Command::new(words.next().unwrap());
    assert!(
        command
            .args(words)
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
}

/// What `cc` with `option` makes of this assembly. It can include `parts` as `0`, `1` and so on.
pub fn assemble(option: &str, source: &str, parts: &[&[u8]]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (number, part) in parts.iter().enumerate() {
        fs::write(folder.path().join(number.to_string()), part).unwrap();
    }
    let source = format!("{source}\n.section .note.GNU-stack\n");
    fs::write(folder.path().join("in.s"), source).unwrap();
    run(folder.path(), &format!("cc -nostdlib {option} in.s -o out"));
    fs::read(folder.path().join("out")).unwrap()
}

pub fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = b"!<arch>\n".to_vec();
    for (name, data) in members {
        file.extend(format!("{:<48}{:<10}`\n", format!("{name}/"), data.len()).bytes());
        file.extend(*data);
        file.resize(file.len().next_multiple_of(2), b'\n');
    }
    file
}
