//! `include_dir!` cannot tell Cargo which files it embeds, so a change to one would not rebuild the binary.

fn main() {
    for folder in ["charts", "hack", "images", "scenarios", "src/server/dashboard/static"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
