//! The command line, and the files that it reads.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{assert_only_exceptions, breakfix, document, released, text};

/// What one command's `-h` offers: each flag, with whether it takes a value, the values that it lists and its default.
fn offers(help: &str) -> BTreeSet<String> {
    // A long entry goes on in the next line.
    let help = help.replace("\n          ", "  ");
    let entries = help.lines().filter(|line| line.starts_with(' ')).map(str::trim);
    let (mut found, mut position) = (BTreeSet::new(), 0);
    for entry in entries.filter(|entry| entry.starts_with(['-', '<', '['])) {
        let (usage, about) = entry.split_once("  ").unwrap_or((entry, ""));
        let flags = usage.split([',', ' ']).filter(|word| word.starts_with('-'));
        let mut names: Vec<String> = flags.map(str::to_owned).collect();
        if names.is_empty() {
            position += 1;
            names.push(format!("argument {position}"));
        }
        let note = |label: &str| {
            about
                .rsplit_once(label)
                .and_then(|(_, rest)| Some(rest.split_once(']')?.0))
        };
        for name in names {
            found.insert(format!("{name}{}", if usage.contains(" <") { " VALUE" } else { "" }));
            let values = note("[possible values: ")
                .into_iter()
                .flat_map(|values| values.split(", "));
            found.extend(values.map(|value| format!("{name} {value}")));
            found.extend(note("[env: ").map(|variable| format!("{name} from {variable}")));
            // A default that is described in words may be reworded.
            let default = note("[default: ").filter(|default| !default.contains(' '));
            found.extend(default.map(|default| format!("{name} with the default {default}")));
        }
    }
    found
}

fn required_arguments(help: &str) -> usize {
    help.lines()
        .find(|line| line.starts_with("Usage: "))
        .unwrap()
        .matches('<')
        .count()
}

#[test]
fn flags_values_and_defaults_are_read_from_the_help() {
    let help = "Arguments:\n  <KIND>  [possible values: a, b]\n\nOptions:\n  -p, --port <PORT>\n          A port \
        [default: 80]\n      --wait  Stay [default: for ever]\n";
    let expected = "--port VALUE; --port with the default 80; --wait; -p VALUE; -p with the default 80; \
        argument 1; argument 1 a; argument 1 b";
    assert_eq!(Vec::from_iter(offers(help)).join("; "), expected);
}

#[test]
fn every_command_flag_value_and_default_is_still_there() {
    let (transcript, mut found) = (format!("\n{}", text(&released("help.txt"))), Vec::new());
    let sections: Vec<&str> = transcript.split("\n$ ").skip(1).collect();
    assert_eq!(sections.len(), 19);
    for section in sections {
        let (line, old) = section.split_once('\n').unwrap();
        let new = breakfix(&Vec::from_iter(line.split(' ').skip(1))).replace(env!("CARGO_PKG_VERSION"), "0.1.0");
        let command = line.trim_end_matches(" -h");
        found.extend(
            (&offers(old) - &offers(&new))
                .iter()
                .map(|offer| format!("{command} no longer has {offer}")),
        );
        if required_arguments(&new) > required_arguments(old) {
            found.push(format!("{command} requires more arguments"));
        }
    }
    assert_only_exceptions("commands", found);
}

fn path(name: &str) -> String {
    released(name).to_str().unwrap().to_owned()
}

#[test]
fn a_users_scenario_file_is_listed() {
    let listed = breakfix(&["scenarios", "list", "-f", &path("scenarios.yaml")]);
    assert!(
        listed.contains("wrong-port") && listed.contains("shop-port"),
        "{listed}"
    );
}

#[test]
fn report_compares_a_finished_and_an_interrupted_run_and_draws_each() {
    let runs = [path("runs/finished"), path("runs/interrupted")];
    let comparison: Value = serde_json::from_str(&breakfix(&["report", &runs[0], &runs[1], "-o", "json"])).unwrap();
    assert_eq!(comparison["shared"], 1);
    assert_eq!(comparison["runs"][1]["against_first"]["losses"], 1);

    let page = tempfile::NamedTempFile::new().unwrap();
    for (index, (run, step)) in runs.iter().zip(["patch Service web", "submit"]).enumerate() {
        let summary = document(format!("{run}/summary.json").as_ref());
        assert_eq!(comparison["runs"][index]["pass_at_1"], summary["pass_at_1"]);
        breakfix(&["report", run, "--html", page.path().to_str().unwrap()]);
        assert!(text(page.path()).contains(step), "the page of {run} lacks its step");
    }
}
