//! Holds the order of the modules that `src/lib.rs` lists.

use std::{fs, path::Path};

fn sources(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|entry| sources(&entry.path()))
            .collect();
    }
    Vec::from_iter(
        fs::read_to_string(path)
            .ok()
            .map(|text| (path.display().to_string(), text)),
    )
}

fn first_word(text: &str) -> String {
    text.trim_start()
        .chars()
        .take_while(|c| c.is_alphanumeric() || *c == '_')
        .collect()
}

/// The modules named by `crate::a::b` and by `crate::{a::{b, c}, d}`.
fn imports(source: &str) -> Vec<String> {
    let mut names = Vec::new();
    for path in source.split("crate::").skip(1) {
        names.push(first_word(path));
        let mut depth = 0;
        for (index, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(c, '{' | ',') {
                names.push(first_word(&path[index + 1..]));
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn modules() -> Vec<(String, Vec<(String, String)>)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let names = include_str!("../src/lib.rs")
        .lines()
        .filter_map(|line| line.strip_prefix("mod "))
        .map(first_word);
    names
        .map(|name| {
            (
                name.clone(),
                [sources(&src.join(&name)), sources(&src.join(name + ".rs"))].concat(),
            )
        })
        .collect()
}

#[test]
fn both_forms_of_import_are_found() {
    assert_eq!(
        imports("use crate::{a::{x, y}, b,\n}; crate::c::d(e, f)"),
        ["a", "b", "c"]
    );
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let mut allowed = vec!["testing".to_owned()];
    for (module, files) in modules() {
        assert!(!files.is_empty(), "{module} has no source");
        allowed.push(module);
        for (path, text) in files {
            let late: Vec<_> = imports(&text)
                .into_iter()
                .filter(|name| !allowed.contains(name))
                .collect();
            assert!(late.is_empty(), "{path} imports {late:?}");
        }
    }
}

#[test]
fn only_clock_names_a_time_crate() {
    for (path, text) in modules().into_iter().flat_map(|(_, files)| files) {
        assert!(
            path.ends_with("util/clock.rs") || !text.contains("chrono") && !text.contains("jiff"),
            "{path}"
        );
    }
}

/// These modules are pure throughout. In any other, only the parts with these names are.
const PURE_MODULES: [&str; 3] = ["objects", "observation", "render"];
const PURE_PARTS: [&str; 4] = ["crd", "types", "rules", "grading"];

#[test]
fn types_and_rules_have_no_client_and_read_no_clock() {
    let mut checked = Vec::new();
    for (module, files) in modules() {
        let is_in = |path: &str, part: &str| path.contains(&format!("src/{module}/{part}"));
        let is_pure = |path: &str| PURE_MODULES.contains(&&*module) || PURE_PARTS.iter().any(|part| is_in(path, part));
        checked.extend(files.into_iter().filter(|(path, _)| is_pure(path)));
    }
    for expected in [
        "objects/health/",
        "faults/rules/",
        "episodes/grading/",
        "diagnosis/rules/",
        "remediation/crd",
    ] {
        assert!(
            checked.iter().any(|(path, _)| path.contains(expected)),
            "no file of {expected} was checked"
        );
    }
    for (path, text) in checked {
        for effect in ["Client", "Api<", "async ", "::now()"] {
            assert!(!text.contains(effect), "{path} has {effect}");
        }
    }
}
