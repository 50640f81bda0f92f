//! Translates each sampler's WGSL machine to SIMD Rust, for the CPU backend.

mod body;
mod expression;
mod machine;

use std::{env, fs, path::Path};

/// Each machine's name, and its files in `shaders/machine` after the shared ones.
const MACHINES: [(&str, &[&str]); 5] = [
    ("lines", &["directions", "slice", "slicing", "lines"]),
    ("ellipse", &["directions", "slice", "slicing", "normals", "ellipse"]),
    ("metropolis", &["directions", "metropolis"]),
    ("nuts", &["normals", "dynamics", "nuts"]),
    ("trajectory", &["normals", "dynamics", "trajectory"]),
];
const SHARED: [&str; 2] = ["chain", "random"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=shaders/machine");
    let out = env::var("OUT_DIR")?;
    for (name, files) in MACHINES {
        let mut source = String::new();
        for file in SHARED.iter().chain(files) {
            source += &fs::read_to_string(format!("shaders/machine/{file}.wgsl"))?;
        }
        let [settings, rust] = machine::translate(&source).unwrap_or_else(|error| panic!("machine {name}: {error}"));
        fs::write(Path::new(&out).join(format!("{name}.rs")), rust)?;
        fs::write(Path::new(&out).join(format!("{name}_settings.rs")), settings)?;
    }
    Ok(())
}
