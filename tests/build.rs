//! Writes one test function for each `.slt` file under `sql/`, and builds the faulty disk.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=sql");
    let mut files = Vec::new();
    collect(Path::new("sql"), &mut files)?;
    files.sort();
    let tests = files.iter().map(|file| {
        let stem = file.strip_prefix("sql").unwrap_or(file).with_extension("");
        let name = stem.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("#[tokio::test]\nasync fn {name}() {{ run({file:?}).await }}\n")
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    build_disk(&out)?;
    fs::write(out.join("sql_files.rs"), tests.collect::<String>())?;
    fs::write(out.join("sql_paths.rs"), format!("{files:?}"))
}

fn build_disk(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/disk.c");
    let mut compiler = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    compiler.args(["-shared", "-fPIC", "-O1", "src/disk.c", "-o"]).arg(out.join("disk.so"));
    match compiler.status()?.success() {
        true => Ok(()),
        false => Err(io::Error::other("src/disk.c does not compile")),
    }
}

fn collect(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "slt") {
            files.push(path);
        }
    }
    Ok(())
}
