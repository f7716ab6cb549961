//! The scenarios and apps that are built into the binary.

pub mod affected;
pub mod install;

use std::path::Path;

use include_dir::{Dir, File, include_dir};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    scenarios::crd::Scenario,
    util::input::{self, Invalid},
};

static FILES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
/// These two folders hold no scenarios.
const APPS: &str = "apps";
const SUITES: &str = "suites";

pub fn scenarios() -> Result<Vec<Scenario>, Invalid> {
    scenarios_in(&FILES)
}

fn scenarios_in(root: &Dir<'_>) -> Result<Vec<Scenario>, Invalid> {
    let mut scenarios: Vec<Scenario> = Vec::new();
    for file in scenario_files(root) {
        let in_file = |invalid: Invalid| invalid.within(&file.path().to_string_lossy());
        let mut scenario = read(file)
            .and_then(|document| super::file::decode(&document))
            .map_err(in_file)?;
        if scenarios
            .iter()
            .any(|earlier| earlier.metadata.name == scenario.metadata.name)
        {
            return Err(in_file(Invalid::new(
                "metadata.name",
                "another built-in Scenario has this name",
            )));
        }
        // Its folder is its topic.
        let topic = file
            .path()
            .parent()
            .and_then(Path::file_name)
            .and_then(|it| it.to_str());
        scenario.spec.tags.splice(..0, topic.map(str::to_owned));
        scenarios.push(scenario);
    }
    Ok(scenarios)
}

fn scenario_files<'a>(folder: &Dir<'a>) -> Vec<&'a File<'a>> {
    let subfolders = folder
        .dirs()
        .filter(|subfolder| ![APPS, SUITES].map(Path::new).contains(&subfolder.path()));
    folder.files().chain(subfolders.flat_map(scenario_files)).collect()
}

/// As its file has it.
pub fn written_spec(name: &str) -> Result<Value, Invalid> {
    Ok(read(by_stem(scenario_files(&FILES), "built-in scenario", name)?)?["spec"].take())
}

/// Each app is a folder with this file.
const APP_FILE: &str = "app.yaml";

pub fn app(name: &str) -> Result<Value, Invalid> {
    let folders = FILES
        .get_dir(APPS)
        .into_iter()
        .flat_map(Dir::dirs)
        .filter(|folder| folder.contains(folder.path().join(APP_FILE)));
    let names: Vec<&str> = folders
        .filter_map(|folder| folder.path().file_name()?.to_str())
        .collect();
    let file = FILES
        .get_file(format!("{APPS}/{name}/{APP_FILE}"))
        .filter(|_| names.contains(&name));
    read(file.ok_or_else(|| Invalid::new("builtin", input::unknown("app", name, &names)))?)
}

/// What the built-in apps are made of.
pub fn part(name: &str) -> Result<Value, Invalid> {
    read(named_file(&format!("{APPS}/parts"), "part", name)?)
}

pub fn noise(name: &str) -> Result<Value, Invalid> {
    read(named_file(&format!("{APPS}/noise"), "noise", name)?)
}

pub fn toolbox() -> Result<Value, Invalid> {
    read(named_file(APPS, "file", "toolbox")?)
}

fn named_file(folder: &str, what: &str, name: &str) -> Result<&'static File<'static>, Invalid> {
    by_stem(
        FILES.get_dir(folder).into_iter().flat_map(Dir::files).collect(),
        what,
        name,
    )
}

fn by_stem<'a>(all: Vec<&'a File<'a>>, what: &str, name: &str) -> Result<&'a File<'a>, Invalid> {
    let files = || all.iter().copied();
    let stem = |file: &File<'_>| {
        file.path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let unknown = || Invalid::new("", input::unknown(what, name, &Vec::from_iter(files().map(stem))));
    files().find(|file| stem(file) == name).ok_or_else(unknown)
}

#[derive(Deserialize)]
struct Suite {
    scenarios: Vec<String>,
}

/// The names of a suite's scenarios.
pub fn suite(name: &str) -> Result<Vec<String>, Invalid> {
    input::decode(&read(named_file(SUITES, "suite", name)?)?).map(|suite: Suite| suite.scenarios)
}

fn read(file: &File<'_>) -> Result<Value, Invalid> {
    match <[Value; 1]>::try_from(input::documents(file.contents())?) {
        Ok([document]) => Ok(document),
        Err(documents) => Err(Invalid::new(
            "",
            format!("the file must hold one document, not {}", documents.len()),
        )),
    }
}

#[cfg(test)]
mod tests {
    use include_dir::DirEntry;
    use kube::ResourceExt;

    use super::*;

    const CRASH_LOOP: &str = include_str!("../../../../scenarios/releases/crash-loop.yaml");
    const OOM_KILLED: &str = include_str!("../../../../scenarios/resources/oom-killed.yaml");

    fn file<'a>(path: &'a str, text: &'a str) -> DirEntry<'a> {
        DirEntry::File(File::new(path, text.as_bytes()))
    }

    fn folder<'a>(path: &'a str, entries: &'a [DirEntry<'a>]) -> DirEntry<'a> {
        DirEntry::Dir(Dir::new(path, entries))
    }

    fn names<'a>(entries: &'a [DirEntry<'a>]) -> Result<Vec<String>, String> {
        let scenarios = scenarios_in(&Dir::new("", entries)).map_err(|invalid| invalid.to_string())?;
        Ok(scenarios.iter().map(ResourceExt::name_any).collect())
    }

    #[test]
    fn every_folder_but_that_of_the_apps_is_read() {
        let found = names(&[
            file("a.yaml", CRASH_LOOP),
            folder("apps", &[file("apps/sample.yaml", "servers: []")]),
            folder("net", &[folder("net/apps", &[file("net/apps/b.yaml", OOM_KILLED)])]),
        ]);
        assert_eq!(found.unwrap(), ["crash-loop", "oom-killed"]);
    }

    #[test]
    fn the_classic_suite_is_frozen_and_the_library_still_has_all_of_it() {
        let (classic, library) = (suite("classic").unwrap(), scenarios().unwrap());
        assert_eq!(
            crate::util::hash::of_json(&serde_json::json!(classic)),
            "e093e71ffbf2b56a"
        );
        assert!(
            classic
                .iter()
                .all(|name| library.iter().any(|found| found.name_any() == *name))
        );
        assert!(suite("clasic").unwrap_err().message.contains("did you mean"));
    }

    #[test]
    fn each_scenario_is_in_one_suite_and_in_a_file_of_its_own_name() {
        let mut in_suites = ["classic", "incidents", "composed"]
            .map(|name| suite(name).unwrap())
            .concat();
        let mut names = Vec::from_iter(scenarios().unwrap().iter().map(ResourceExt::name_any));
        in_suites.sort();
        names.sort();
        assert_eq!(in_suites, names);
        assert!(names.iter().all(|name| written_spec(name).is_ok()));
    }

    #[test]
    fn a_scenario_that_would_be_lost_is_an_error() {
        let same_name = names(&[
            file("a.yaml", CRASH_LOOP),
            folder("net", &[file("net/b.yaml", CRASH_LOOP)]),
        ]);
        assert_eq!(
            same_name.unwrap_err(),
            "net/b.yaml.metadata.name: another built-in Scenario has this name"
        );
        let same_file = names(&[file("a.yaml", &format!("{CRASH_LOOP}---\n{OOM_KILLED}"))]);
        assert_eq!(same_file.unwrap_err(), "a.yaml: the file must hold one document, not 2");
    }
}
