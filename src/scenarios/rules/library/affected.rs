//! Which built-in scenarios a changed file of the checkout can affect. In doubt, it affects all.

use kube::ResourceExt;

use crate::scenarios::{crd::Scenario, rules::app};

/// No episode depends on anything in these.
const INERT: [&str; 7] = ["docs", "tests", "benches", "examples", "clients", ".github", ".ci"];

/// `path` is from the checkout's root.
pub fn is_affected(scenario: &Scenario, path: &str) -> bool {
    let spec = &scenario.spec;
    let segments = Vec::from_iter(path.trim_end_matches(".yaml").split('/'));
    let lists = |fields: &[&str], name: &str| {
        let app = app::template(&spec.app).unwrap_or_default();
        let mut listed = fields.iter().filter_map(|field| app[field].as_array()).flatten();
        listed.any(|item| item == name)
    };
    match segments[..] {
        _ if path.ends_with(".md") => false,
        [folder, ..] if INERT.contains(&folder) => false,
        ["scenarios", "suites", ..] => false,
        ["scenarios", "apps", "parts", part] => lists(&["baseParts", "parts"], part),
        ["scenarios", "apps", "noise", noise] => lists(&["noise"], noise),
        ["scenarios", "apps", app, _, ..] => spec.app["builtin"] == app,
        ["scenarios", "apps", ..] | ["images", ..] => spec.needs_apps_image(),
        ["scenarios", .., name] => scenario.name_any() == name || spec.compose.iter().any(|it| it == name),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenarios::rules::library;

    #[test]
    fn a_change_affects_what_is_made_of_it() {
        let watched = [
            "crash-loop",
            "kinto-trigger-disabled",
            "revoked-and-behind",
            "revoked-verb",
            "snapshot-fails",
        ];
        let mut library = library::scenarios().unwrap();
        library.retain(|it| watched.contains(&&*it.name_any()));
        library.sort_by_key(ResourceExt::name_any);
        for (path, wanted) in [
            ("docs/api.md", &[][..]),
            ("README.md", &[]),
            ("scenarios/suites/incidents.yaml", &[]),
            ("scenarios/postgres/revoked-verb.yaml", &watched[2..4]),
            ("scenarios/apps/parts/redis.yaml", &watched[4..]),
            ("scenarios/apps/parts/nginx.yaml", &watched[1..]),
            ("scenarios/apps/sample/app.yaml", &watched[..1]),
            ("images/apps/packages.txt", &watched[1..]),
            ("src/episodes/mod.rs", &watched[..]),
        ] {
            let affected = library.iter().filter(|it| is_affected(it, path));
            assert_eq!(Vec::from_iter(affected.map(ResourceExt::name_any)), wanted, "{path}");
        }
    }
}
