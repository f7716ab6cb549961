//! Results on standard output, and progress on standard error.

use std::{
    io::{ErrorKind, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Serialize;

use crate::table;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

impl Format {
    pub fn print<const N: usize>(
        self,
        data: &impl Serialize,
        header: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Result<()> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(data)? + "\n",
            Self::Yaml => serde_saphyr::to_string(data)?,
            Self::Table => table::render([header.map(str::to_owned)].into_iter().chain(rows).map(Vec::from)),
        };
        write(&text)
    }
}

/// A reader that has had enough, as `head` has, is no failure.
pub fn write(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// One line on standard error. Text from a cluster cannot add another, or drive the terminal.
pub fn note(line: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "{}", line.replace(char::is_control, " "));
}

/// A spinner on a terminal, and plain lines elsewhere.
pub struct Progress {
    spinner: Option<ProgressBar>,
    current: Mutex<Option<(String, Instant)>>,
}

impl Progress {
    pub fn start() -> Self {
        let spinner = std::io::stderr().is_terminal().then(ProgressBar::new_spinner);
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(100)));
        Self { spinner, current: Mutex::default() }
    }

    /// Begins the next stage, which ends the one before.
    pub fn say(&self, stage: &str) {
        let mut current = self.current.lock();
        if current.as_ref().is_some_and(|(last, _)| last == stage) {
            return;
        }
        let ended = current.replace((stage.to_owned(), Instant::now()));
        let Some(spinner) = &self.spinner else { return note(stage) };
        if let Some((stage, began)) = ended {
            spinner.suspend(|| note(&format!("  {stage} ({:.1} s)", began.elapsed().as_secs_f64())));
        }
        spinner.set_message(stage.replace(char::is_control, " "));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(spinner) = &self.spinner {
            self.say("");
            spinner.finish_and_clear();
        }
    }
}
