//! `breakfix-autoscaler`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use super::{BadInput, Verdict, output, serve};
use crate::{
    autoscaler::{self, config},
    cluster::connection::{self, Target},
    util::signals,
};

/// Makes machines for NodePools and for cluster-autoscaler
#[derive(Parser)]
#[command(
    name = "breakfix-autoscaler",
    version,
    after_help = "Exit codes: 0 success, 2 bad usage or input, 3 any other failure."
)]
pub struct Autoscaler {
    /// The configuration, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Validate the file, say what each setting comes to, and reach nothing
    #[arg(long)]
    check: bool,
    /// The kubeconfig file [default: the pod's account, else $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long)]
    context: Option<String>,
}

/// By the name that it was started under, so that the image needs only a link.
pub fn is_this_program() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program)
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains("autoscaler"))
}

impl Autoscaler {
    pub async fn run(self) -> Result<Verdict> {
        let bad = |why: String| BadInput(format!("{}: {why}", self.config.display()));
        let (config, mut warnings) =
            config::read(&super::read_file(&self.config)?).map_err(|it| bad(it.to_string()))?;
        let files = autoscaler::Files::read(&config);
        if self.check {
            // A file is often checked on another machine than the one that has the keys.
            warnings.extend(
                files
                    .err()
                    .map(|invalid| format!("{invalid}; it must be there when the program starts")),
            );
            warnings
                .iter()
                .for_each(|warning| output::note(&format!("warning: {warning}")));
            return output::write(&config::explain(&config)).map(|()| true);
        }
        let files = files.map_err(|invalid| bad(invalid.to_string()))?;
        serve::start_log()?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let client = connection::client(
            serve::config(&Target {
                kubeconfig: self.kubeconfig,
                context: self.context,
            })
            .await?,
        )?;
        tokio::select! {
            failed = autoscaler::run(config, files, client) => failed?,
            stopped = signals::stop() => stopped?,
        }
        Ok(true)
    }
}
