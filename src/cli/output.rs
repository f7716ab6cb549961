//! Results on standard output, and progress on standard error.

use std::{
    collections::HashMap,
    io::{ErrorKind, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{eval::Watcher, util::table};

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

pub fn or_dash(cell: Option<impl ToString>) -> String {
    cell.map_or("-".to_owned(), |cell| cell.to_string())
}

pub fn seconds(cell: Option<f64>) -> String {
    or_dash(cell.map(|seconds| format!("{seconds:.1}s")))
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
        spinner
            .iter()
            .for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(100)));
        Self {
            spinner,
            current: Mutex::default(),
        }
    }

    /// A line within the present stage.
    pub fn note(&self, line: &str) {
        match &self.spinner {
            Some(spinner) => spinner.suspend(|| note(line)),
            None => note(line),
        }
    }

    /// Begins the next stage, which ends the one before.
    pub fn say(&self, stage: &str) {
        let mut current = self.current.lock();
        if current.as_ref().is_some_and(|(last, _)| last == stage) {
            return;
        }
        let ended = current.replace((stage.to_owned(), Instant::now()));
        let Some(spinner) = &self.spinner else {
            return note(stage);
        };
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

/// Several episodes at once: a bar for the run and a spinner for each on a terminal, and plain lines elsewhere.
pub struct Board {
    bars: Option<MultiProgress>,
    run: ProgressBar,
    playing: Mutex<HashMap<String, ProgressBar>>,
}

impl Board {
    /// `what` is the plural of what is counted.
    pub fn counting(what: &str, done: usize, total: usize) -> Self {
        let bars = std::io::stderr().is_terminal().then(MultiProgress::new);
        let run = ProgressBar::hidden().with_style(style(&format!("{{bar:32}} {{pos}}/{{len}} {what}, {{elapsed}}")));
        run.set_length(total as u64);
        run.set_position(done as u64);
        if let Some(bars) = &bars {
            bars.add(run.clone()).enable_steady_tick(Duration::from_millis(500));
        }
        Self {
            bars,
            run,
            playing: Mutex::default(),
        }
    }

    fn line(&self, episode: &str, text: &str) {
        let line = format!(
            "[{}/{}] {episode}: {text}",
            self.run.position(),
            self.run.length().unwrap_or(0)
        );
        match &self.bars {
            Some(bars) => bars.suspend(|| note(&line)),
            None => note(&line),
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

impl Watcher for Board {
    fn stage(&self, episode: &str, stage: &str) {
        let message = format!("{episode}: {stage}").replace(char::is_control, " ");
        let mut playing = self.playing.lock();
        let spinner = playing.entry(episode.to_owned()).or_insert_with(|| {
            let spinner = ProgressBar::hidden().with_style(style("{spinner} {wide_msg}"));
            if let Some(bars) = &self.bars {
                bars.insert_before(&self.run, spinner.clone())
                    .enable_steady_tick(Duration::from_millis(100));
            }
            spinner
        });
        if self.bars.is_none() && spinner.message() != message {
            self.line(episode, stage);
        }
        spinner.set_message(message);
    }

    fn warn(&self, episode: &str, warning: &str) {
        self.line(episode, warning);
    }

    fn finished(&self, episode: &str, outcome: &str) {
        if let Some(spinner) = self.playing.lock().remove(episode) {
            spinner.finish_and_clear();
            self.bars.iter().for_each(|bars| bars.remove(&spinner));
        }
        self.run.inc(1);
        self.line(episode, outcome);
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.playing
            .get_mut()
            .values()
            .chain([&self.run])
            .for_each(ProgressBar::finish_and_clear);
    }
}
