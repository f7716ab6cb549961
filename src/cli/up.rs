//! `up`, `down`, `doctor` and `image`.

use std::{io::IsTerminal, path::PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{
    BadInput, Verdict,
    local::{
        Foreign, KindCluster, doctor,
        image::{self, Image},
        install_tools,
        revive::Broken,
        up,
    },
    output::{self, Format, Progress},
};
use crate::cluster::connection::Target;

#[derive(Args)]
pub struct Name {
    /// The kind cluster; its context is kind-NAME
    #[arg(long, default_value = "breakfix", value_parser = super::name)]
    name: String,
}

impl Name {
    async fn cluster(&self, target: Target) -> Result<KindCluster> {
        // Ignoring it could delete a cluster that the user did not mean.
        if target
            .context
            .is_some_and(|context| context != format!("kind-{}", self.name))
        {
            bail!(BadInput(
                "this command takes the kind cluster's --name, not a --context".to_owned()
            ));
        }
        KindCluster::new(&self.name, target.kubeconfig).await
    }
}

#[derive(Args)]
pub struct Up {
    #[command(flatten)]
    name: Name,
    /// A ready breakfix image, in place of packing this binary
    #[arg(long)]
    image: Option<String>,
    /// kind's node image [default: the one that the set-up built, else kindest/node]
    #[arg(long, env = "NODE_IMAGE")]
    node_image: Option<String>,
    /// A chart value, as Helm takes it; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Delete the cluster, with all that is in it, and make a new one
    #[arg(long)]
    recreate: bool,
    /// Also load the image of the real apps, and start Prometheus; eval does so when it first needs them
    #[arg(long)]
    apps: bool,
}

impl Up {
    pub async fn run(self, target: Target) -> Result<()> {
        let kind = self.name.cluster(target).await?;
        let options = up::Options {
            image: self.image,
            node_image: self.node_image,
            set: self.set,
            recreate: self.recreate,
            apps: self.apps,
        };
        match bring_up(&kind, &options).await {
            Err(error) if error.is::<Broken>() && kind.was_made_by_breakfix().await.unwrap_or(false) => {
                if !may_recreate(&error) {
                    bail!(
                        "{error:#}. Nothing was deleted: `breakfix up --name {} --recreate` replaces it",
                        kind.name
                    );
                }
                bring_up(
                    &kind,
                    &up::Options {
                        recreate: true,
                        ..options
                    },
                )
                .await?;
            }
            outcome => outcome?,
        }
        output::note(&format!(
            "breakfix is ready in context {0}. Next: breakfix connect --context {0}",
            kind.context()
        ));
        Ok(())
    }
}

async fn bring_up(kind: &KindCluster, options: &up::Options) -> Result<()> {
    let progress = Progress::start();
    up::run(kind, options, &|stage| progress.say(stage))
        .await
        .map_err(foreign_is_bad_input)
}

/// Asks the user. Without a terminal the answer is no.
fn may_recreate(why: &anyhow::Error) -> bool {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return false;
    }
    output::note(&format!("{why:#}"));
    output::note("Delete it, with all its workloads and volumes, and make a new one? Type yes to do so.");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok() && answer.trim().eq_ignore_ascii_case("yes")
}

fn foreign_is_bad_input(error: anyhow::Error) -> anyhow::Error {
    if error.is::<Foreign>() {
        BadInput(error.to_string()).into()
    } else {
        error
    }
}

pub async fn down(name: &Name, target: Target) -> Result<()> {
    let kind = name.cluster(target).await?;
    let existed = !kind.nodes().await?.is_empty();
    kind.delete().await.map_err(foreign_is_bad_input)?;
    output::note(&format!(
        "{} cluster {}",
        if existed { "deleted" } else { "there was no" },
        kind.name
    ));
    Ok(())
}

#[derive(Args)]
pub struct Doctor {
    /// First install what is missing: the tools into a cache folder and, on Debian as root, podman
    #[arg(long)]
    install: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Doctor {
    pub async fn run(self) -> Result<Verdict> {
        if self.install {
            install_tools().await?;
        }
        let findings = doctor::examine().await;
        let rows = findings
            .iter()
            .map(|found| [&*found.check, if found.ok { "ok" } else { "FAILED" }, &found.detail].map(str::to_owned));
        self.output.print(&findings, ["CHECK", "RESULT", "DETAIL"], rows)?;
        Ok(findings.iter().all(|finding| finding.ok))
    }
}

#[derive(Args)]
pub struct Pack {
    /// The image's name
    #[arg(short, long, default_value_t = format!("{}:{}", image::REPOSITORY, env!("CARGO_PKG_VERSION")))]
    tag: String,
    /// Where to write the archive; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Pack {
    pub async fn run(self) -> Result<()> {
        let to_stdout = self.output.as_os_str() == "-";
        if to_stdout && std::io::stdout().is_terminal() {
            bail!(BadInput(
                "the archive would go to the terminal: give -o FILE, or a pipe".to_owned()
            ));
        }
        let image = Image::of_this_binary().await?;
        if to_stdout {
            image.write(&self.tag, std::io::stdout().lock())?;
        } else {
            let unwritable = || BadInput(format!("cannot write {}", self.output.display()));
            image.write(&self.tag, std::fs::File::create(&self.output).with_context(unwritable)?)?;
        }
        output::note(&format!("packed {}", self.tag));
        Ok(())
    }
}
