//! `render`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::{BadInput, output};
use crate::{
    render::{self, App, Server},
    util::input::{self, Invalid},
};

#[derive(Args)]
pub struct Render {
    /// One or more Servers, in YAML or JSON; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    file: PathBuf,
    #[arg(long, default_value = "sampleapp")]
    app: String,
    /// The namespace is this and the environment
    #[arg(long, default_value = "sampleappns")]
    app_namespace: String,
    #[arg(long, default_value = "prod")]
    env: String,
    #[arg(long)]
    cluster: Option<String>,
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl Render {
    pub fn run(self) -> Result<()> {
        let bytes = super::read_file(&self.file)?;
        let objects = self
            .objects(&bytes)
            .map_err(|invalid| BadInput(format!("{}: {invalid}", self.file.display())))?;
        for warning in render::warnings(&objects) {
            output::note(&format!("warning: the API server will refuse this: {warning}"));
        }
        output::write(&match self.output {
            Format::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
            Format::Yaml => objects
                .iter()
                .map(serde_saphyr::to_string)
                .collect::<Result<Vec<String>, _>>()?
                .join("---\n"),
        })
    }

    fn objects(&self, bytes: &[u8]) -> Result<Vec<Value>, Invalid> {
        let servers: Vec<Server> = input::typed_documents(bytes)?;
        if servers.is_empty() {
            return Err(Invalid::new("", "it holds no Server"));
        }
        let namespace = format!("{}-{}", self.app_namespace, self.env).to_lowercase();
        render::render(
            &servers,
            &App {
                name: &self.app,
                environment: &self.env,
                namespace: &namespace,
                cluster: self.cluster.as_deref(),
            },
        )
    }
}
