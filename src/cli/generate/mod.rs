//! `generate`: the files that are made from the types.

mod catalogue;
mod pages;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use kube::ResourceExt;
use serde_json::json;

use super::{Verdict, output};
use crate::{
    faults::{crd::validation::Types, descriptor::AuthorRight},
    server::{self, crds},
};

const NOTICE: &str = "# Generated from the Rust types by `make generate`.\n";

#[derive(Args)]
pub struct Generate {
    /// The checkout
    root: PathBuf,
    /// Write nothing, and exit 1 if a file is out of date
    #[arg(long)]
    check: bool,
}

impl Generate {
    pub fn run(self) -> Result<Verdict> {
        let mut current = true;
        for (name, text) in files()? {
            let path = self.root.join(&name);
            if std::fs::read_to_string(&path).is_ok_and(|old| old == text) {
                continue;
            }
            if self.check {
                output::note(&format!("{name} is out of date: run `make generate`"));
                current = false;
            } else {
                std::fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
                std::fs::write(&path, text).with_context(|| format!("writing {}", path.display()))?;
            }
        }
        Ok(current)
    }
}

fn files() -> Result<Vec<(String, String)>> {
    let mut files = vec![(
        "docs/openapi.json".to_owned(),
        serde_json::to_string_pretty(&server::openapi())? + "\n",
    )];
    // Templates, because Helm never upgrades what is in a chart's own crds folder.
    for mut definition in crds::definitions() {
        let yaml = |definition: &_| serde_saphyr::to_string(&json!(definition));
        files.push((
            format!("crds/{}.yaml", definition.spec.names.plural),
            NOTICE.to_owned() + &yaml(&definition)?,
        ));
        definition
            .annotations_mut()
            .insert("helm.sh/resource-policy".to_owned(), "keep".to_owned());
        let template = format!("charts/breakfix/templates/crd-{}.yaml", definition.spec.names.plural);
        files.push((template, NOTICE.to_owned() + &yaml(&definition)?));
    }
    files.push(("charts/breakfix/templates/_faults.tpl".to_owned(), fault_template()));
    files.push(("docs/game-day/fault-types.md".to_owned(), pages::faults()));
    files.push(("docs/actions.md".to_owned(), pages::actions()));
    files.push(("docs/evaluate/catalogue.md".to_owned(), catalogue::scenarios()?));
    files.push(("docs/evaluate/causes.md".to_owned(), catalogue::causes()));
    Ok(files)
}

fn fault_template() -> String {
    let define = |name: &str, right: AuthorRight| {
        let types = Types::that(|kind| kind.author_right == right).cel_list();
        format!("{{{{- define \"breakfix.{name}\" -}}}}\n{types}\n{{{{- end }}}}\n")
    };
    let notice = "{{/* Generated from the kinds of fault by `make generate`. */}}\n";
    [
        notice,
        &define("typesThatHitPods", AuthorRight::DeletePods),
        &define("typesThatDrain", AuthorRight::DrainNode),
    ]
    .concat()
}
