//! `abort`: ends faults early. Their records stay, so that GitOps has nothing to make again.

use anyhow::{Result, bail};
use clap::Args;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};

use super::{
    BadInput,
    inject::{self, COLUMNS, Watch},
    output::{self, Format},
};
use crate::{
    cluster::connection::Target,
    faults::{
        self,
        crd::{Fault, INJECTED, OBSERVED},
    },
    util::input,
};

#[derive(Args)]
pub struct Abort {
    /// The Fault [default: the only one in force]
    #[arg(value_parser = super::name)]
    name: Option<String>,
    /// Every fault in force, but for those of episodes
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Look only here [default: everywhere if you may, else the context's namespace]
    #[arg(short, long, value_parser = super::name)]
    namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Abort {
    pub async fn run(self, target: &Target) -> Result<()> {
        let connection = target.connect().await?;
        let client = &connection.client;
        let chosen = self.choose(super::faults::list(client, self.namespace.as_deref()).await?)?;
        output::note(&format!(
            "aborting {} in context {}",
            counted(chosen.len()),
            connection.context
        ));
        let patch = Patch::Merge(faults::crd::abort_patch(&inject::whoami(client).await?));
        // One that cannot be aborted must not spare the others.
        let end = async |fault: Fault| {
            let api = Api::<Fault>::namespaced(client.clone(), &fault.namespace().unwrap_or_default());
            if !fault.phase().is_over() {
                api.patch(&fault.name_any(), &PatchParams::default(), &patch)
                    .await
                    .map_err(inject::refusal)?;
            }
            let mut watch = Watch {
                api,
                fault,
                told: [INJECTED, OBSERVED].map(str::to_owned).into(),
            };
            watch.until_undone(0).await.map(|()| watch.fault.view(""))
        };
        let ended = futures::future::join_all(chosen.into_iter().map(end)).await;
        let views: Vec<_> = ended.iter().flatten().collect();
        self.output
            .print(&views, COLUMNS, views.iter().copied().map(inject::row))?;
        ended.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    fn choose(&self, mut faults: Vec<Fault>) -> Result<Vec<Fault>> {
        let names: Vec<String> = faults.iter().map(Fault::name_any).collect();
        faults.retain(|fault| {
            self.name
                .as_ref()
                .map_or(!fault.phase().is_over(), |name| fault.name_any() == *name)
        });
        let places = || {
            faults
                .iter()
                .map(|fault| format!("{}/{}", fault.namespace().unwrap_or_default(), fault.name_any()))
        };
        match (&self.name, faults.len()) {
            (Some(name), 0) => bail!(BadInput(input::unknown("fault", name, &names))),
            (_, 2..) if !self.all => {
                let places = Vec::from_iter(places()).join(", ");
                bail!(BadInput(format!(
                    "that could be any of {places}: give a NAME and -n, or --all"
                )))
            }
            _ => Ok(faults),
        }
    }
}

fn counted(faults: usize) -> String {
    format!("{faults} fault{}", if faults == 1 { "" } else { "s" })
}
